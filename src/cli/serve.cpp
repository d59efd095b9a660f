#include "cli/serve.h"

#include "cli/loading.h"
#include "cli/recipes.h"
#include "cli/version.h"
#include "server/router/model_card.h"

namespace hearth {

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
  model.chat = load_chat(*model.file, for_file, model.path);
  return model;
}

}  // namespace hearth
