// llama.cpp at depth, or with -DIK ik_llama.cpp, through its library. compare.py compiles this against a built tree.
// Depth is reached by ending each graph after its first node, which leaves the cache in use and full of zeros.
#include <llama.h>

#include <algorithm>
#include <cstdlib>

#include "method.h"

int main(int count, char** words) {
  using hearth::bench::DepthArguments;
  if (count < DepthArguments::kLeastWords) return 1;
  const DepthArguments arguments({words, words + count});
  const ggml_type type = arguments.type == "f16"    ? GGML_TYPE_F16
                         : arguments.type == "q8_0" ? GGML_TYPE_Q8_0
                                                    : GGML_TYPE_Q4_0;
  static bool skipping = false;
  constexpr int kStep = 512;

  llama_backend_init();
  llama_model_params model_params = llama_model_default_params();
  llama_context_params params = llama_context_default_params();
  params.n_ctx = arguments.context();
  params.n_batch = params.n_ubatch = kStep;
  params.n_threads = params.n_threads_batch = arguments.threads;
  params.type_k = params.type_v = type;
#ifdef IK
  model_params.repack_tensors = std::getenv("REPACK") != nullptr;
  params.flash_attn = true;
#else
  params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
  params.swa_full = false;
#endif
  params.cb_eval = [](ggml_tensor* /*node*/, bool asks, void* /*data*/) {
    return decltype(params.cb_eval(nullptr, true, nullptr)){asks && skipping};
  };
  llama_model* model = llama_model_load_from_file(arguments.model.c_str(), model_params);
  llama_context* context = model != nullptr ? llama_init_from_model(model, params) : nullptr;
  if (context == nullptr) return 1;

  int position = 0;
  const auto feed = [&](std::vector<llama_token> tokens) {
    const int size = static_cast<int>(tokens.size());
#ifdef IK
    const llama_batch batch = llama_batch_get_one(tokens.data(), size, position, 0);
#else
    const llama_batch batch = llama_batch_get_one(tokens.data(), size);
#endif
    if (llama_decode(context, batch) != 0) std::exit(1);
    llama_synchronize(context);
    position += size;
  };
  const auto skip_to = [&](int end) {
    skipping = true;
    while (position < end) feed(std::vector<llama_token>(std::min(kStep, end - position)));
    skipping = false;
  };
  time_depths(arguments, skip_to, feed);
}
