#pragma once

#include "options/options.h"
#include "server/api/service.h"
#include "server/server.h"

// From a command line to a server.
namespace hearth {

ServerSettings server_settings(const Options& options);

ApiSettings api_settings(const Options& options);

ServedModel load_served_model(const Options& options);

}  // namespace hearth
