// llama-server's /slots.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>

#include "format/model_file.h"
#include "server/api/reports.h"
#include "server/api/routes.h"

namespace hearth::api {
namespace {

// Tells a model from its fine-tunes and from its other quantisations, whatever its file is called: FNV-1a over each
// tensor's name and middle row.
std::string fingerprint(const ModelFile& file) {
  uint64_t hash = 0xCBF29CE484222325;
  std::vector<uint8_t> bytes;
  for (const auto& [name, tensor] : file.tensors) {
    bytes.resize(tensor.row_bytes());
    tensor.read_rows(tensor.rows / 2, 1, bytes.data());
    bytes.insert(bytes.end(), name.begin(), name.end());
    for (const uint8_t byte : bytes) hash = (hash ^ byte) * 0x100000001B3;
  }
  return fmt::format("{} {:016x}", file.metadata.text("general.architecture", ""), hash);
}

// A name that stays inside the folder.
std::string read_file_name(const Call& call) {
  constexpr size_t kLongest = 200;
  const std::string name = JsonValue::parse_object(call.http.body)["filename"].text();
  const auto is_forbidden = [](unsigned char c) { return c < ' ' || c == '/' || c == '\\' || c == ':'; };
  if (name.empty() || name.size() > kLongest || name.starts_with('.') || std::ranges::any_of(name, is_forbidden)) {
    fail("\"filename\" must be a plain name of at most {} bytes, without a folder or a leading dot", kLongest);
  }
  return name;
}

int read_slot(const Call& call) {
  const std::string_view digits = std::string_view(call.http.path).substr(call.http.path.rfind('/') + 1);
  const int slots = static_cast<int>(call.chat().engine().slots().size());
  int slot = -1;
  if (std::from_chars(digits.begin(), digits.end(), slot).ptr != digits.end() || slot < 0 || slot >= slots) {
    fail("the slot's id must be from 0 to {}", slots - 1);
  }
  return slot;
}

JsonObject last_request_json(const SlotStatus& slot) {
  const JsonObject next{{"has_next_token", slot.busy},
                        {"n_remain", slot.token_limit - slot.generated_tokens},
                        {"n_decoded", slot.generated_tokens}};
  return {{"id_task", slot.request},
          {"n_prompt_tokens", slot.prompt_tokens},
          {"params", sampling_json(slot.sampling).add("n_predict", slot.token_limit)},
          {"next_token", JsonList().add(next)}};
}

}  // namespace

HttpResponse list_slots(const Call& call) {
  if (!call.settings.has_slots) throw ApiError(501, "this server has no /slots; start it without --no-slots");
  const Engine& engine = call.chat().engine();
  const std::vector<SlotStatus> slots = engine.slots();
  if (!call.http.parameter("fail_on_no_slot").empty() && std::ranges::all_of(slots, &SlotStatus::busy)) {
    throw ApiError(503, "no slot available");
  }
  JsonList list;
  for (size_t id = 0; id < slots.size(); ++id) {
    JsonObject slot{
        {"id", id}, {"n_ctx", engine.context()}, {"speculative", engine.drafts()}, {"is_processing", slots[id].busy}};
    list.add(slots[id].request < 0 ? slot : slot.add_all(last_request_json(slots[id])));
  }
  return json_response(list);
}

HttpResponse change_slot(const Call& call) {
  Engine& engine = call.chat().engine();
  const int slot = read_slot(call);
  const std::string action = call.http.parameter("action");
  if (action == "erase") return json_response(JsonObject{{"id_slot", slot}, {"n_erased", engine.erase_slot(slot)}});
  if (action != "save" && action != "restore") fail("?action= must be save, restore or erase");
  if (call.settings.slot_folder.empty())
    throw ApiError(501, "this server keeps no slot files; start it with --slot-save-path");

  const bool saves = action == "save";
  const std::string name = read_file_name(call), model = fingerprint(*call.model.file);
  const std::filesystem::path path = std::filesystem::path(call.settings.slot_folder) / name;
  const auto began = std::chrono::steady_clock::now();
  const SlotFile file = saves ? engine.save_slot(slot, path, model) : engine.restore_slot(slot, path, model);
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - began;
  return json_response(JsonObject{{"id_slot", slot},
                                  {"filename", name},
                                  {saves ? "n_saved" : "n_restored", file.tokens},
                                  {saves ? "n_written" : "n_read", file.bytes},
                                  {"timings", JsonObject{{action + "_ms", taken.count()}}}});
}

}  // namespace hearth::api
