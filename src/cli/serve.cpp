#include "cli/commands.h"
#include "cli/loading.h"
#include "server/server.h"

namespace hearth {

int serve_command(const Options& options) {
  const ModelSource source = named_model(options);
  const ServerSettings settings{.host = options.serve.host,
                                .port = options.serve.port,
                                .api_keys = options.serve.api_keys,
                                .cors_origins = options.serve.cors_origins,
                                .max_tokens = options.max_tokens,
                                .template_variables = template_variables(options.chat_template)};
  serve(settings, [&] {
    const auto file = std::make_shared<const ModelFile>(open_named_model(options));
    return ServedModel{options.serve.alias.empty() ? source.name : options.serve.alias, file,
                       load_chat(*file, options)};
  });
  return 0;
}

}  // namespace hearth
