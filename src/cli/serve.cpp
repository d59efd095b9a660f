#include "cli/serve.h"

#include "base/portable.h"
#include "cli/loading.h"
#include "cli/recipes.h"
#include "cli/version.h"
#include "server/router/model_card.h"

namespace hearth {
namespace {

// What one request may use of the context. 0: all of it.
int context_of_a_slot(const Options& options, const Metadata& metadata) {
  const LoadSettings& load = options.load;
  const auto trained =
      static_cast<int>(metadata.integer(std::string(metadata.text("general.architecture")) + ".context_length", 0));
  int context = load.context == 0 ? trained : load.context.value_or(0);
  if (load.sequences > 1 && options.serve.shares_context == false) {
    context = round_up(ceil_div(context, load.sequences), kLlamaContextStep);
  }
  const bool is_stretched = load.rope.scaling || load.rope.factor || load.rope.base;
  if (options.serve.stays_within_training && !is_stretched && trained > 0) context = std::min(context, trained);
  if (context > 0 && context < load.context) log_info("one request may use {} tokens of the context", context);
  return context;
}

}  // namespace

ApiSettings api_settings(const Options& options) {
  const AnswerOptions& answer = options.answer;
  Request defaults{.sampling = options.sampling,
                   .biases = answer.biases,
                   .max_tokens = options.max_tokens,
                   .ignore_eos = answer.ignore_eos};
  if (!answer.grammar.empty()) defaults.format = {ResponseFormat::Kind::gbnf, answer.grammar};
  if (!answer.json_schema.empty()) defaults.format = {ResponseFormat::Kind::json_schema, answer.json_schema};
  return {.defaults = std::move(defaults),
          .pooling = options.serve.pooling,
          .has_metrics = options.serve.metrics,
          .has_slots = options.serve.slots,
          .slot_folder = options.serve.slot_folder,
          .ping_seconds = options.serve.ping_seconds,
          .build = "b" + std::to_string(version().build) + "-" + std::string(version().commit)};
}

ServerSettings server_settings(const Options& options) {
  const ServeOptions& serve = options.serve;
  return {.http = {.host = serve.host,
                   .port = serve.port,
                   .path_prefix = serve.path_prefix,
                   .tls_key_file = serve.tls_key_file,
                   .tls_certificate_file = serve.tls_certificate_file,
                   .timeout_seconds = serve.timeout_seconds},
          .api_keys = serve.api_keys,
          .cors_origins = serve.cors_origins,
          .ping_seconds = serve.ping_seconds,
          .has_page = serve.page,
          .page_folder = serve.page_folder};
}

ServedModel load_served_model(const Options& options) {
  const ModelSource source = named_model(options);
  ServedModel model{.name = options.serve.alias.empty() ? source.name : options.serve.alias,
                    .aliases = options.serve.aliases,
                    .tags = options.serve.tags,
                    .path = locate_model(source, options)};
  model.file = std::make_shared<const ModelFile>(open_located(model.path, options));
  model.quantization = quantization_of(*model.file);
  model.recipe = recipe_of(source);
  Options for_file = options;
  for_file.load.embeddings |= is_embedding_model(*model.file);
  for_file.engine.context = context_of_a_slot(options, model.file->metadata);
  model.chat = load_chat(*model.file, for_file, model.path);
  return model;
}

}  // namespace hearth
