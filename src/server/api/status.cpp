// What the server says about itself.
#include <fmt/format.h>

#include <ctime>

#include "format/model_file.h"
#include "server/api/reports.h"
#include "server/api/requests.h"
#include "server/api/routes.h"

namespace hearth::api {
namespace {

const std::time_t kStarted = std::time(nullptr);

JsonObject model_json(const ServedModel& model) {
  const Metadata& metadata = model.file->metadata;
  const Vocabulary& vocabulary = model.chat->tokenizer().vocabulary();
  const std::string family(metadata.text("general.architecture", ""));
  const JsonObject meta{{"vocab_type", vocabulary.model() == TokenizerModel::sentence_piece ? 1 : 2},
                        {"n_vocab", vocabulary.size()},
                        {"n_ctx", model.chat->engine().context()},
                        {"n_ctx_train", metadata.integer(family + ".context_length", 0)},
                        {"n_embd", metadata.integer(family + ".embedding_length", 0)},
                        {"n_params", model.file->parameter_count()},
                        {"size", model.file->tensor_bytes()},
                        {"ftype", model.quantization}};
  // Clients recognise this dialect of the API by `owned_by`.
  return {{"id", model.name},    {"aliases", model.aliases}, {"tags", model.tags}, {"object", "model"},
          {"created", kStarted}, {"owned_by", "llamacpp"},   {"meta", meta}};
}

// Where each default comes from.
JsonObject sampling_sources(const Call& call) {
  Request stored;
  read_ollama_options(JsonValue::parse_object(call.model.recipe.parameters), stored);
  const Request& given = call.settings.defaults;  // by a flag, or else by `stored`
  const SamplingSettings recommended = recommended_sampling(call.model.file->metadata);
  JsonObject sources;
  for (const SamplingField& field : sampling_fields()) {
    const auto source = [&](auto member) {
      if (given.sampling.*member) return given.sampling.*member == stored.sampling.*member ? "ollama" : "flag";
      return recommended.*member ? "model" : "built_in";
    };
    sources.add(field.name, std::visit(source, field.member));
  }
  const int most = given.max_tokens;
  return sources.add("max_tokens", most < 0 ? "built_in" : most == stored.max_tokens ? "ollama" : "flag");
}

struct Metric {
  const char *name, *help;
  double value;
};

void append_metrics(std::string& text, const char* type, std::initializer_list<Metric> metrics) {
  for (const auto& [name, help, value] : metrics) {
    text +=
        fmt::format("# HELP llamacpp:{0} {1}\n# TYPE llamacpp:{0} {2}\nllamacpp:{0} {3}\n", name, help, type, value);
  }
}

double ratio(double amount, double per) { return per > 0 ? amount / per : 0; }

}  // namespace

HttpResponse health(const Call&) { return json_response(JsonObject{{"status", "ok"}}); }

HttpResponse list_models(const Call& call) {
  const std::string& name = call.model.name;
  const char* capability = call.chat().engine().embedding_width() != 0 ? "embedding" : "completion";
  const JsonObject as_ollama{{"name", name}, {"model", name}, {"capabilities", JsonList().add(capability)}};
  return json_response(JsonObject{
      {"object", "list"}, {"data", JsonList().add(model_json(call.model))}, {"models", JsonList().add(as_ollama)}});
}

HttpResponse show_model(const Call& call) { return json_response(model_json(call.model)); }

HttpResponse list_adapters(const Call&) { return json_response(JsonList()); }

HttpResponse properties(const Call& call) {
  const Engine& engine = call.chat().engine();
  const Vocabulary& vocabulary = call.chat().tokenizer().vocabulary();
  const ChatCapabilities& can = call.chat().capabilities();
  const Request& defaults = call.settings.defaults;
  const JsonObject generation{{"n_ctx", engine.context()},
                              {"params", settings_json(defaults, defaults.sampling.or_else(engine.defaults()))}};
  const JsonObject capabilities{{"supports_tools", can.tools},
                                {"supports_tool_calls", can.tools},
                                {"supports_parallel_tool_calls", can.parallel_calls},
                                {"supports_system_role", can.system_role},
                                {"supports_thinking", can.thinking}};
  JsonList memory;
  for (const auto& [name, description, holds, planned, free_bytes] : engine.memory()) {
    memory.add(JsonObject{{"name", name},
                          {"description", description},
                          {"holds", holds},
                          {"weights_bytes", planned.weights},
                          {"cache_bytes", planned.cache},
                          {"scratch_bytes", planned.scratch},
                          {"free_bytes", free_bytes}});
  }
  return json_response(JsonObject{{"default_generation_settings", generation},
                                  {"sampling_sources", sampling_sources(call)},
                                  {"memory", memory},
                                  {"total_slots", engine.slots().size()},
                                  {"model_alias", call.model.name},
                                  {"model_path", call.model.path},
                                  {"modalities", JsonObject{{"vision", false}, {"video", false}, {"audio", false}}},
                                  {"chat_template", can.chat_template},
                                  {"chat_template_caps", capabilities},
                                  {"chat_dialect", can.dialect},
                                  {"bos_token", vocabulary.piece(vocabulary.bos().value_or(-1))},
                                  {"eos_token", vocabulary.piece(vocabulary.eos().value_or(-1))},
                                  {"build_info", call.settings.build},
                                  {"is_sleeping", false},
                                  {"endpoint_slots", call.settings.has_slots},
                                  {"endpoint_props", false},
                                  {"endpoint_metrics", call.settings.has_metrics}});
}

HttpResponse metrics(const Call& call) {
  if (!call.settings.has_metrics) throw ApiError(501, "this server has no /metrics; start it with --metrics");
  const EngineMetrics sums = call.chat().engine().metrics();
  const auto count = [](int64_t value) { return static_cast<double>(value); };
  const double prompt = count(sums.prompt_tokens), generated = count(sums.generated_tokens);
  std::string text;
  append_metrics(
      text, "counter",
      {{"prompt_tokens_total", "Prompt tokens processed, without cached ones.", prompt},
       {"prompt_seconds_total", "Time spent on prompts.", sums.prompt_seconds},
       {"tokens_predicted_total", "Tokens generated.", generated},
       {"tokens_predicted_seconds_total", "Time spent generating.", sums.generation_seconds},
       {"n_decode_total", "Steps of the model.", count(sums.steps)},
       {"n_tokens_max", "The longest prompt with its answer.", count(sums.longest_sequence)},
       {"spec_decode_num_draft_tokens_total", "Tokens drafted.", count(sums.guesses)},
       {"spec_decode_num_accepted_tokens_total", "Drafted tokens that were right.", count(sums.right_guesses)},
       {"spec_decode_num_drafts_total", "Rounds of drafting.", count(sums.drafts)}});
  append_metrics(
      text, "gauge",
      {{"prompt_tokens_seconds", "Mean prompt tokens a second.", ratio(prompt, sums.prompt_seconds)},
       {"predicted_tokens_seconds", "Mean generated tokens a second.", ratio(generated, sums.generation_seconds)},
       {"requests_processing", "Requests that run.", count(sums.running)},
       {"requests_deferred", "Requests that wait.", count(sums.waiting)},
       {"n_busy_slots_per_decode", "Mean requests in a step.", ratio(count(sums.spans), count(sums.steps))}});
  return {.body = text, .content_type = "text/plain; version=0.0.4"};
}

}  // namespace hearth::api
