#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace hearth {

// One device's end of the link between those of a tensor split. All call exchange() equally often.
class Collective {
 public:
  virtual ~Collective() = default;

  // Whether the others are threads of this process, so that addresses mean the same to them.
  virtual bool shares_memory() const = 0;

  // Shows `mine` to the others and waits for theirs; rank r shows sizes[r] bytes. What is returned stays valid until
  // the next call, and `mine` must stay unchanged until that has returned.
  virtual std::vector<const void*> exchange(const void* mine, std::span<const size_t> sizes) = 0;

  // After a failure, so that the others fail too and do not wait for ever.
  virtual void abandon() = 0;
};

// For devices that each have a thread of this process.
std::vector<std::shared_ptr<Collective>> link_threads(int ranks);

}  // namespace hearth
