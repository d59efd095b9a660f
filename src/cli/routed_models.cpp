#include "cli/routed_models.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/ascii.h"
#include "cli/loading.h"
#include "cli/recipes.h"
#include "options/flags.h"
#include "options/values.h"
#include "server/json_value.h"
#include "store/hash.h"
#include "store/presets.h"

namespace hearth {
namespace {

// A model's process gets none of these.
constexpr std::string_view kOfTheRouter =
    " --host --port --api-prefix --ssl-key-file --ssl-cert-file --api-key --api-key-file --cors-origins --timeout "
    "--log-file --log-colors --log-timestamps --models-dir --models-preset --models-max --models-autoload "
    "--models-queue --models-ctx --models-stall-seconds ";
// Only a section of the presets can say these of a model.
constexpr std::string_view kOfOneModel = " --model --hf-repo --hf-file --alias --tags ";

bool is_among(std::string_view names, const Flag& flag) {
  return std::ranges::any_of(spellings_of(flag),
                             [&](const Spelling& each) { return names.find(' ' + each.name + ' ') != names.npos; });
}

bool names_a_local_file(const Flag& flag) {
  const bool is_path = flag.value == "FILE" || flag.value == "FOLDER" || flag.value == "PATH" || flag.value == "MODEL";
  return is_path && !is_among(" --hf-file ", flag);
}

struct FlagWords {
  const Flag* flag;
  std::vector<std::string> words;
};

struct Section {
  std::string name;
  std::vector<FlagWords> flags;
  std::optional<bool> loads_on_startup;

  // Whatever `later` says of a flag replaces what this says.
  Section under(const Section& later) const {
    Section both{later.name, flags, later.loads_on_startup ? later.loads_on_startup : loads_on_startup};
    std::erase_if(both.flags, [&](const FlagWords& each) {
      return std::ranges::count(later.flags, each.flag, &FlagWords::flag) != 0;
    });
    both.flags.insert(both.flags.end(), later.flags.begin(), later.flags.end());
    return both;
  }
};

std::string_view without_dashes(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('-'), name.size()));
}

std::string plain_key(std::string_view key) {
  std::string plain = lower_case(without_dashes(key));
  std::ranges::replace(plain, '_', '-');
  return plain;
}

// A key is a flag without its dashes, or its variable. Letter case matters only between flags such as -c and -C.
Spelling spelling_of(const std::string& key) {
  std::optional<Spelling> alike;
  for (const Flag* flag : flags_of(kServe)) {
    const std::vector<Spelling> spellings = spellings_of(*flag);
    for (const Spelling& spelling : spellings) {
      if (without_dashes(spelling.name) == without_dashes(key)) return spelling;
      if (!alike && plain_key(spelling.name) == plain_key(key)) alike = spelling;
    }
    if (!flag->variable.empty() && lower_case(flag->variable) == lower_case(key)) return spellings.front();
  }
  if (!alike) fail("this is no flag of the server's");
  return *alike;
}

FlagWords words_of(const PresetSetting& setting) {
  const auto [flag, name, negates] = spelling_of(setting.key);
  if (!negates && !flag->value.empty()) return {flag, {name, setting.value}};
  const bool wants_negation = negates == to_bool(setting.value);
  const std::vector<Spelling> spellings = spellings_of(*flag);
  const auto found = std::ranges::find(spellings, wants_negation, &Spelling::negates);
  return {flag, found == spellings.end() ? std::vector<std::string>() : std::vector{found->name}};
}

// That for all models comes first.
std::vector<Section> read_sections(const RouterOptions& router) {
  const std::string& path = router.presets_file;
  std::vector<Section> sections;
  for (const Preset& preset : parse_presets(path.empty() ? "" : read_text_file(path), path)) {
    Section& section = sections.emplace_back(preset.name);
    for (const PresetSetting& setting : preset.settings) {
      try {
        if (plain_key(setting.key) == "load-on-startup") {
          section.loads_on_startup = to_bool(setting.value);
        } else if (plain_key(setting.key) != "stop-timeout") {  // a process is only ever stopped when it is idle
          const FlagWords& use = section.flags.emplace_back(words_of(setting));
          if (router.are_presets_foreign && names_a_local_file(*use.flag)) {
            fail("a repository's presets may name no file of this machine");
          }
          if (!parse_options(kServe, use.words).arguments.empty())
            fail("'{}' is not {}", setting.value, use.flag->value);
        }
      } catch (const Error& error) {
        fail("{}, line {}: {}: {}", path, setting.line, setting.key, error.what());
      }
    }
  }
  return sections;
}

Section command_line(const Options& options) {
  Section section;
  for (const GivenFlag& given : options.given) {
    if (!is_among(kOfOneModel, *given.flag)) section.flags.push_back({given.flag, given.words});
  }
  return section;
}

// What a model's flags say, whichever model that is.
RoutedModel configured(const Section& section, const Options& options) {
  RoutedModel model{.loads_on_startup = section.loads_on_startup.value_or(false)};
  std::vector<std::string> all;
  for (const auto& [flag, words] : section.under(command_line(options)).flags) {
    if (flag->apply == nullptr || is_among(kOfTheRouter, *flag)) continue;
    all.insert(all.end(), words.begin(), words.end());
    if (!is_among(" --hf-token --alias ", *flag))
      model.arguments.insert(model.arguments.end(), words.begin(), words.end());
  }
  const Options own = parse_options(kServe, all);
  model.aliases = own.serve.aliases;
  model.tags = own.serve.tags;
  model.hub_token = own.hub.token;
  model.names_own_source = !own.models.empty();
  model.embeddings = own.load.embeddings;
  model.context = own.load.context == 0 ? std::numeric_limits<int>::max() : own.load.context.value_or(0);
  model.fit_context = own.load.fit_context;
  if (own.router.sleep_seconds) model.keep_alive = Seconds(*own.router.sleep_seconds);
  if (std::error_code unreadable;
      model.names_own_source && std::filesystem::is_regular_file(own.models.back().name, unreadable)) {
    model.path = own.models.back().name;
  }
  return model;
}

RoutedModel combined(RoutedModel model, CatalogueEntry entry, const Options& options) {
  static_cast<CatalogueEntry&>(model) = std::move(entry);
  std::vector<std::string> names = model.aliases;
  names.insert(names.begin(), model.name);
  model.arguments.insert(model.arguments.end(), {"--alias", fmt::to_string(fmt::join(names, ","))});
  if (model.context != 0) return model;
  model.default_context = options.router.default_context;
  try {
    const JsonValue parameters = JsonValue::parse_object(model.ollama ? model.ollama->recipe().parameters : "{}");
    model.default_context = parameters["num_ctx"].integer().value_or(model.default_context);
  } catch (const Error&) {  // its own process will say so, and the other models are not held up
  }
  return model;
}

CatalogueEntry entry_at(const std::string& name, const std::filesystem::path& path) {
  if (std::error_code unreadable; std::filesystem::exists(path, unreadable)) return entry_for_path(name, path);
  return {.name = name, .id = sha256_of(name)};
}

}  // namespace

ModelList::Models routed_models(const Options& options) {
  const std::vector<CatalogueEntry> entries = list_catalogue(options.router.models_dir);
  const std::vector<Section> sections = read_sections(options.router);
  const RoutedModel common = configured(sections.front(), options);
  ModelList::Models models;
  for (const Section& section : std::span(sections).subspan(1)) {
    const RoutedModel model = configured(sections.front().under(section), options);
    const CatalogueEntry* entry = find_by_name(entries, section.name);
    if (model.names_own_source) {
      models.push_back(combined(model, entry_at(section.name, model.path), options));
    } else if (entry) {
      CatalogueEntry named = *entry;
      if (name_fit(named, section.name) < kSameName) named.name = section.name;
      models.push_back(combined(model, std::move(named), options));
    } else {
      log_warning("[{}] in {} is left out: there is no such model, and it has no `model` or `hf-repo`", section.name,
                  options.router.presets_file);
    }
  }
  for (const CatalogueEntry& entry : entries) {
    if (std::ranges::count(models, entry.name, &RoutedModel::name) == 0)
      models.push_back(combined(common, entry, options));
  }
  return models;
}

CatalogueEntry named_entry(const Options& options, const std::string& location) {
  const ModelSource source = named_model(options);
  CatalogueEntry entry = entry_at(options.serve.alias.empty() ? source.name : options.serve.alias, location);
  entry.path = location;
  entry.ollama = source.from_hub ? std::nullopt : find_in_ollamas_store(source.name);
  return entry;
}

RoutedModel single_model(const Options& options) {
  RoutedModel model = configured({}, options);
  const ServeOptions& serve = options.serve;
  if (!serve.aliases.empty()) model.aliases.assign(serve.aliases.begin() + 1, serve.aliases.end());
  if (!serve.tags.empty()) {
    model.arguments.insert(model.arguments.end(), {"--tags", fmt::to_string(fmt::join(serve.tags, ","))});
  }
  return combined(model, named_entry(options, locate_model(named_model(options), options)), options);
}

void forget_variables_of_the_router() {
  for (const Flag* flag : flags_of(kServe)) {
    if (flag->variable.empty() || (!is_among(kOfTheRouter, *flag) && !is_among(kOfOneModel, *flag))) continue;
    unsetenv(std::string(flag->variable).c_str());
  }
}

}  // namespace hearth
