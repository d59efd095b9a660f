#pragma once

#include <functional>
#include <string>
#include <string_view>

// Models to and from a Registry.
namespace hearth {

struct TransferProgress {
  std::string status;
  std::string hash;  // of the blob that is on its way, or empty
  size_t total = 0;
  size_t completed = 0;
};

// Is called up to 20 times a second, and may throw to stop the transfer.
using TransferReport = std::function<void(const TransferProgress&)>;

// What has come when it is stopped is kept for the next pull.
void pull_model(std::string_view name, bool insecure, const TransferReport& report);

// Sends the blobs that the registry lacks, and then the manifest.
void push_model(std::string_view name, bool insecure, const TransferReport& report);

}  // namespace hearth
