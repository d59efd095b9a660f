#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

constexpr int kMostGuesses = 63;
constexpr int kUsualGuesses = 3;

void add_types(Options& options, std::string_view list) {
  DraftingOptions::Types types = options.drafting.types.value_or(DraftingOptions::Types{});
  for (const std::string& name : split_list(list)) {
    if (name == "draft-eagle3" || name == "draft-dflash" || name == "draft-dspark") {
      fail("{} is not supported; without this flag, Hearth drafts with what the model has", name);
    }
    const int index =
        to_choice(name, "none draft-mtp draft-simple ngram-simple ngram-mod ngram-map-k ngram-map-k4v ngram-cache");
    if (index == 0) types = {};
    types.own |= index == 1;
    types.model |= index == 2;
    types.suffixes |= index > 2;
  }
  options.drafting.types = types;
}

int to_depth(V text) { return std::min(to_int(text, 0), kMostGuesses); }

// clang-format off
constexpr Flag kFlags[] = {
  {"--spec-type", "TYPE,...", "LLAMA_ARG_SPEC_TYPE", kChatting,
   "Always draft, and only with these: draft-mtp, draft-simple, ngram-simple (or any ngram-*), none "
   "(default: with all that there are, where it pays)", add_types},
  {"-md --model-draft --spec-draft-model", "MODEL", "LLAMA_ARG_SPEC_DRAFT_MODEL", kChatting,
   "Draft with this MTP file, Gemma assistant or small model of the same vocabulary",
   [](O& o, V v) { o.drafting.drafter = {std::string(v)}; }},
  {"-hfd -hfrd --hf-repo-draft --spec-draft-hf", "OWNER/REPO[:TAG]", "LLAMA_ARG_SPEC_DRAFT_HF_REPO", kChatting,
   "The same, from Hugging Face", [](O& o, V v) { o.drafting.drafter = {std::string(v), true}; }},
  {"-ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl", "N|all|auto", "LLAMA_ARG_N_GPU_LAYERS_DRAFT",
   kChatting, "As -ngl, for a small model (default: all, if the model uses the GPU)",
   [](O& o, V v) {
     const int layers = v == "auto" || v == "all" ? -1 : to_int(v, -2);
     o.load.drafter.gpu_layers = layers < 0 ? kAllLayers : layers;
   }},
  {"--spec-draft-n-max --draft --draft-n --draft-max", "N", "LLAMA_ARG_SPEC_DRAFT_N_MAX", kChatting,
   "The most tokens to draft at once (default: as many as pay, up to 63)",
   [](O& o, V v) { o.engine.drafting.most = to_depth(v); }},
  {"--spec-draft-n-min --draft-min --draft-n-min", "N", "LLAMA_ARG_SPEC_DRAFT_N_MIN", kChatting,
   "Drop a draft that is shorter (default: 0)", [](O& o, V v) { o.engine.drafting.least = to_depth(v); }},
  {"--spec-draft-vocab", "N", "", kChatting,
   "The common tokens that a drafter chooses among, while the text keeps to them; 0: all (default: 65536)",
   [](O& o, V v) { o.load.drafter.vocabulary = to_int(v, 0, kMaxPositions); }},
  {"--spec-default", "", "", kChatting, "drafting is on by default", nullptr, "on"},
  {"--spec-draft-p-min --draft-p-min", "X", "LLAMA_ARG_SPEC_DRAFT_P_MIN", kChatting,
   "the depth follows measured acceptance", nullptr, "0 0.0"},
  {"--spec-draft-p-split --draft-p-split", "X", "LLAMA_ARG_SPEC_DRAFT_P_SPLIT", kChatting, "a draft never branches",
   nullptr},
  {"--spec-ngram-mod-n-min --spec-ngram-mod-n-max --spec-ngram-mod-n-match --spec-ngram-simple-size-n "
   "--spec-ngram-simple-size-m --spec-ngram-simple-min-hits --spec-ngram-map-k-size-n --spec-ngram-map-k-size-m "
   "--spec-ngram-map-k-min-hits --spec-ngram-map-k4v-size-n --spec-ngram-map-k4v-size-m --spec-ngram-map-k4v-min-hits",
   "N", "", kChatting, "suffix matching takes the longest match, and its depth follows measured acceptance", nullptr},
  {"-lcs --lookup-cache-static -lcd --lookup-cache-dynamic", "FILE", "", kChatting,
   "guesses come only from the request's own text", nullptr},
  {"-ctkd --cache-type-k-draft --spec-draft-type-k -ctvd --cache-type-v-draft --spec-draft-type-v", "TYPE", "",
   kChatting, "-ctk and -ctv hold for the drafter too", nullptr},
  {"-cd --ctx-size-draft --spec-draft-ctx-size", "N", "", kChatting, "the drafter has the model's context", nullptr, "0"},
  {"-devd --device-draft --spec-draft-device", "DEVICE", "", kChatting,
   "the drafter uses the model's GPU; -ngld 0 keeps a small model on the CPU", nullptr},
  {"-cmoed --cpu-moe-draft --spec-draft-cpu-moe", "", "LLAMA_ARG_SPEC_DRAFT_CPU_MOE", kChatting,
   "an MTP block's experts go where the last layer's do", nullptr, "off"},
  {"-ncmoed --n-cpu-moe-draft --spec-draft-n-cpu-moe --spec-draft-ncmoe", "N", "LLAMA_ARG_SPEC_DRAFT_N_CPU_MOE",
   kChatting, "an MTP block's experts go where the last layer's do", nullptr, "0"},
  {"-otd --override-tensor-draft --spec-draft-override-tensor", "RULES", "", kChatting,
   "a drafter is placed by layers", nullptr},
  {"-td --threads-draft --spec-draft-threads -tbd --threads-batch-draft --spec-draft-threads-batch "
   "-Cd --cpu-mask-draft --spec-draft-cpu-mask -Crd --cpu-range-draft --spec-draft-cpu-range "
   "--cpu-strict-draft --spec-draft-cpu-strict --prio-draft --spec-draft-prio --poll-draft --spec-draft-poll "
   "-Cbd --cpu-mask-batch-draft --spec-draft-cpu-mask-batch --cpu-strict-batch-draft --spec-draft-cpu-strict-batch "
   "--prio-batch-draft --spec-draft-prio-batch --poll-batch-draft --spec-draft-poll-batch",
   "VALUE", "", kChatting, "the drafter runs on the model's threads", nullptr},
  {"--spec-ngram-size-n --spec-ngram-size-m --spec-ngram-min-hits", "N", "", kChatting, "matches of any length are used", nullptr},
  {"--spec-draft-backend-sampling !--no-spec-draft-backend-sampling", "", "", kChatting, "the drafter always picks on its device", nullptr, "on"},
};
// clang-format on

}  // namespace

std::span<const Flag> drafting_flags() { return kFlags; }

void settle_drafting(Options& options) {
  using Use = DrafterSettings::Use;
  const std::optional<DraftingOptions::Types>& types = options.drafting.types;
  LoadSettings& load = options.load;
  DraftPolicy& policy = options.engine.drafting;
  if (types && !types->own && !types->model && !types->suffixes) {
    policy.match_suffixes = false;
    return;
  }
  const bool has_file = options.drafting.drafter.has_value();
  if (types && types->model && !has_file) fail("--spec-type draft-simple needs a model to draft with: add -md or -hfd");
  policy.match_suffixes = !types || types->suffixes;
  policy.insist = types || has_file;
  load.guesses = kMostGuesses;
  load.least_guesses = policy.insist ? std::max({policy.most.value_or(kUsualGuesses), policy.least, 1}) : 0;
  load.drafter.use = has_file || (types && types->own) ? Use::always : types ? Use::none : Use::if_free;
  options.hub.with_drafter = load.drafter.use != Use::none && !has_file;
}

}  // namespace hearth
