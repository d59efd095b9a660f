#include "cli/compare/peer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/ascii.h"
#include "base/error.h"
#include "options/values.h"
#include "store/http.h"

namespace hearth::compare {
namespace {

using Clock = std::chrono::steady_clock;

constexpr long kPatience = 30, kAnswerPatience = 1800;  // seconds of silence
constexpr size_t kLongestLine = 32 << 20;
constexpr std::chrono::seconds kUnloadPatience(120);

constexpr std::string_view kSamplingKeys =
    "temperature top_k top_p min_p typical_p top_n_sigma repeat_penalty repeat_last_n presence_penalty "
    "frequency_penalty dry_multiplier xtc_probability dynatemp_range mirostat";

class Refusal : public Error {
 public:
  Refusal(const std::string& message, long status) : Error(message), status(status) {}
  long status;
};

double number_at(const Record& record, const std::string& path) {
  const Record& value = field(record, path);
  return value.is_number() ? value.get<double>() : 0;
}

int count_at(const Record& record, const std::string& path) {
  return static_cast<int>(std::clamp(number_at(record, path), 0.0, 1e9));
}

std::string complaint_in(const Record& reply) {
  const Record& message = field(reply, "/error/message");
  return fmt::format("{:?}", text_of(message.is_null() ? field(reply, "/error") : message).substr(0, 300));
}

void check(const HttpReply& reply, const std::string& url) {
  if (!reply.fault.empty()) fail("{}: {}", url, reply.fault);
  if (reply.ok()) return;
  const Record body = parse_record(reply.complaint);
  const std::string cause = field(body, "/error").is_null() ? "" : ": " + complaint_in(body);
  const std::string_view hint = reply.status == 401 ? "; --api-key gives a key" : "";
  throw Refusal(fmt::format("{} answered with status {}{}{}", url, reply.status, cause, hint), reply.status);
}

// Reads server-sent events and lines of JSON alike.
class AnswerReader {
 public:
  explicit AnswerReader(const std::string& url) : url_(url) {}

  void receive(std::string_view bytes) {
    const Clock::time_point now = Clock::now();
    for (size_t end = bytes.find('\n'); end != bytes.npos; end = bytes.find('\n')) {
      line_ += bytes.substr(0, end);
      bytes.remove_prefix(end + 1);
      read_chunk(parse_record(std::string_view(line_).substr(line_.starts_with("data:") ? 5 : 0)), now);
      line_.clear();
    }
    line_ += bytes;
    if (line_.size() > kLongestLine) fail("{} sent a line of over {} MiB", url_, kLongestLine >> 20);
  }

  Sample finish() {
    receive("\n");
    if (!ended_) fail("{} broke off its answer, or does not stream one", url_);
    if (sample_.tokens == 0) sample_.tokens = pieces_;
    return sample_;
  }

 private:
  void read_chunk(const Record& chunk, Clock::time_point now) {
    if (!field(chunk, "/error").is_null()) fail("{} failed while answering: {}", url_, complaint_in(chunk));
    const Record& delta = field(chunk, chunk.contains("message") ? "/message" : "/choices/0/delta");
    const auto has = [&](const char* key) { return !text_of(field(delta, key)).empty(); };
    const bool thinks = has("/reasoning_content") || has("/reasoning") || has("/thinking");
    const bool ends = field(chunk, "/done") == true || !field(chunk, "/choices/0/finish_reason").is_null();
    // The last tokens may have no text, so the clock runs until the answer ends.
    if (!ended_ && (thinks || has("/content") || ends)) {
      const double seconds = std::chrono::duration<double>(now - start_).count();
      if (sample_.first_token_seconds == 0) sample_.first_token_seconds = seconds;
      sample_.generation_seconds = seconds - sample_.first_token_seconds;
      pieces_ += thinks || has("/content") ? 1 : 0;
    }
    sample_.thought |= thinks;
    ended_ |= ends;
    read_counts(chunk);
  }

  void read_counts(const Record& chunk) {
    const auto take = [&](int& count, const char* path) { count = std::max(count, count_at(chunk, path)); };
    for (const char* path : {"/usage/prompt_tokens", "/prompt_eval_count"}) take(sample_.prompt_tokens, path);
    for (const char* path : {"/usage/completion_tokens", "/eval_count"}) take(sample_.tokens, path);
    for (const char* path :
         {"/usage/prompt_tokens_details/cached_tokens", "/timings/cache_n", "/prompt_eval_cached_count"}) {
      take(sample_.cached_tokens, path);
    }
    take(sample_.drafted, "/timings/draft_n");
    take(sample_.accepted, "/timings/draft_n_accepted");
    if (chunk.contains("timings")) {
      sample_.server_prompt_rate = number_at(chunk, "/timings/prompt_per_second");
      sample_.server_generation_rate = number_at(chunk, "/timings/predicted_per_second");
    } else if (chunk.contains("eval_duration")) {
      const auto rate = [](int tokens, double nanoseconds) { return nanoseconds > 0 ? tokens * 1e9 / nanoseconds : 0; };
      sample_.server_prompt_rate =
          rate(sample_.prompt_tokens - sample_.cached_tokens, number_at(chunk, "/prompt_eval_duration"));
      sample_.server_generation_rate = rate(sample_.tokens, number_at(chunk, "/eval_duration"));
    }
  }

  const std::string& url_;
  Clock::time_point start_ = Clock::now();
  std::string line_;
  Sample sample_;
  int pieces_ = 0;
  bool ended_ = false;
};

// One server's 0.8 is another's 0.800000011920929.
void put(Settings& settings, const std::string& name, const Record& value) {
  if (!value.is_null())
    settings[name] = value.is_number_float() ? fmt::format("{:.5g}", value.get<double>()) : text_of(value);
}

// Ollama adds the tag that a name leaves out.
bool is_entry_of(const Record& entry, const std::string& model) {
  const std::string name = lower_case(text_of(field(entry, entry.contains("id") ? "/id" : "/name")));
  return name == lower_case(model) || name == lower_case(model) + ":latest";
}

}  // namespace

Peer::Peer(const std::string& url, std::string model, std::string api_key)
    : root_(url.find("://") == url.npos ? "http://" + url : url),
      model_(std::move(model)),
      api_key_(std::move(api_key)) {
  while (root_.ends_with('/')) root_.pop_back();
  shown_url_ = root_;
  const size_t host = root_.find("://") + 3, at = root_.substr(0, root_.find('/', host)).rfind('@');
  if (at != root_.npos) shown_url_.erase(host, at + 1 - host);
  bool named = false;
  for (const std::string_view ending : {"/v1/chat/completions", "/v1", "/api/chat", "/api"}) {
    if (named || !root_.ends_with(ending)) continue;
    named = true;
    ollama_ = ending.starts_with("/api");
    root_.resize(root_.size() - ending.size());
  }
  // Ollama's own API gives its timings, which its OpenAI one does not.
  if (!named) ollama_ = get("/props").is_null() && get("/api/version").contains("version");
  if (model_.empty()) model_ = only_model();
}

Record Peer::get(const std::string& path) const {
  std::string body;
  const HttpReply reply = HttpClient(api_key_).get_page(root_ + path, kPatience, body);
  if (!reply.fault.empty() || reply.status == 401 || reply.status == 503) check(reply, shown_url_);
  return reply.ok() ? parse_record(body) : Record();
}

Record Peer::post(const std::string& path, const Record& body) const {
  std::string answer;
  check(HttpClient(api_key_).post(root_ + path, json_text(body), kAnswerPatience,
                                  [&](size_t, std::string_view bytes) {
                                    answer += bytes;
                                    if (answer.size() > kLongestLine) fail("{} sent too long a reply", shown_url_);
                                  }),
        shown_url_);
  return parse_record(answer);
}

Record Peer::listing(const std::string& path) const {
  const Record list = get(path);
  for (const Record& entry : field(list, list.contains("data") ? "/data" : "/models")) {
    if (is_entry_of(entry, model_)) return entry;
  }
  return {};
}

std::string Peer::only_model() const {
  const Record list = get(ollama_ ? "/api/tags" : "/v1/models");
  std::vector<std::string> names;
  for (const Record& entry : field(list, ollama_ ? "/models" : "/data")) {
    names.push_back(text_of(field(entry, ollama_ ? "/name" : "/id")));
  }
  if (names.empty()) fail("{} lists no model; name one with -m", shown_url_);
  if (names.size() > 1)
    fail("{} has {} models; choose with -m among {:?}", shown_url_, names.size(), fmt::join(names, ", "));
  return names[0];
}

Record Peer::request_body(const Trial& trial, const std::string& prompt, bool full_length) const {
  Record body = {{"model", model_}, {"messages", {{{"role", "user"}, {"content", prompt}}}}, {"stream", true}};
  Record& options = ollama_ ? body["options"] : body;
  options[ollama_ ? "num_predict" : "max_tokens"] = trial.tokens;
  options["seed"] = trial.seed;
  for (const auto& [name, value] : trial.sampling) {
    if (strict_ && (name == "top_k" || name == "min_p" || name == "repeat_penalty")) continue;
    options[name] = name == "top_k" ? Record(static_cast<int>(value)) : Record(value);
  }
  if (!ollama_) body["stream_options"] = {{"include_usage", true}};
  if (full_length && !strict_) body["ignore_eos"] = true;
  return body;
}

void Peer::warm_up(const Trial& trial, const std::string& prompt) {
  try {
    ask(trial, prompt, !ollama_);
  } catch (const Refusal& refusal) {
    if (ollama_ || (refusal.status != 400 && refusal.status != 422)) throw;
    strict_ = true;
    ask(trial, prompt, false);
  }
}

Sample Peer::ask(const Trial& trial, const std::string& prompt, bool full_length) const {
  const std::string body = json_text(request_body(trial, prompt, full_length));
  HttpClient client(api_key_);
  AnswerReader reader(shown_url_);
  check(client.post(root_ + (ollama_ ? "/api/chat" : "/v1/chat/completions"), body, kAnswerPatience,
                    [&](size_t, std::string_view bytes) { reader.receive(bytes); }),
        shown_url_);
  return reader.finish();
}

Settings Peer::settings() const {
  Settings settings{{"takes top_k, min_p and ignore_eos", strict_ ? "no" : "yes"}};
  add_llama_settings(settings);
  if (!settings.contains("context")) add_ollama_settings(settings);
  return settings;
}

void Peer::add_llama_settings(Settings& settings) const {
  const Record properties = get("/props?model=" + url_path(model_));
  const Record& defaults = field(properties, "/default_generation_settings");
  for (const std::string& key : split_list(kSamplingKeys, " ")) put(settings, key, field(defaults, "/params/" + key));
  put(settings, "context", field(defaults, "/n_ctx"));
  put(settings, "slots", field(properties, "/total_slots"));
  put(settings, "build", field(properties, "/build_info"));
  if (const std::string path = text_of(field(properties, "/model_path")); !path.empty()) {
    settings["model file"] = path.substr(path.find_last_of("/\\") + 1);
  }
  if (const std::string source = text_of(field(properties, "/chat_template")); !source.empty()) {
    settings["chat template"] = fmt::format("{} bytes", trimmed(source).size());
  }
  const Record entry = listing("/v1/models");
  put(settings, "model bytes", field(entry, "/meta/size"));
  put(settings, "model parameters", field(entry, "/meta/n_params"));
  put(settings, "context", field(entry, "/max_model_len"));  // vLLM's
}

void Peer::add_ollama_settings(Settings& settings) const {
  const Record loaded = listing("/api/ps");
  if (loaded.is_null()) return;
  put(settings, "context", field(loaded, "/context_length"));
  put(settings, "quantisation", field(loaded, "/details/quantization_level"));
  if (const double size = number_at(loaded, "/size"); size > 0) {
    settings["share on the GPU"] = fmt::format("{:.0f}%", 100 * number_at(loaded, "/size_vram") / size);
  }
  settings["build"] = "Ollama " + text_of(field(get("/api/version"), "/version"));
  const Record shown = post("/api/show", {{"model", model_}});
  put(settings, "model parameters", field(shown, "/model_info/general.parameter_count"));
  // What Ollama documents for a model that sets none.
  settings.insert({{"temperature", "0.8"}, {"top_k", "40"}, {"top_p", "0.9"}, {"min_p", "0"}, {"repeat_last_n", "64"}});
  for (const std::string& line : split_list(text_of(field(shown, "/parameters")), "\n")) {
    const std::vector<std::string> words = split_list(line, " ");
    if (words.size() == 2 && words[0] != "stop") put(settings, words[0], parse_record(words[1]));
  }
}

void Peer::unload() const {
  const bool is_router = field(get("/props"), "/role") == "router";
  if (!is_router && get("/api/ps").is_null())
    fail("{} cannot unload its model; time each server alone with --save", shown_url_);
  const auto is_loaded = [&] {
    if (!is_router) return !listing("/api/ps").is_null();
    const Record entry = listing("/models");
    return !entry.is_null() && field(entry, "/status/value") != "unloaded";
  };
  if (!is_loaded()) return;
  post(is_router ? "/models/unload" : "/api/generate", {{"model", model_}, {"keep_alive", 0}});
  for (const auto deadline = Clock::now() + kUnloadPatience; is_loaded();) {
    if (Clock::now() > deadline) fail("{} has not unloaded {} after {} s", shown_url_, model_, kUnloadPatience.count());
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace hearth::compare
