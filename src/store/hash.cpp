#include "store/hash.h"

#include <openssl/evp.h>

#include <array>

#include "base/error.h"
#include "base/file.h"

namespace hearth {
namespace {

EVP_MD_CTX* context_of(void* pointer) { return static_cast<EVP_MD_CTX*>(pointer); }

}  // namespace

Hasher::Hasher(Kind kind) : context_(EVP_MD_CTX_new(), [](void* context) { EVP_MD_CTX_free(context_of(context)); }) {
  const EVP_MD* function = kind == Kind::sha256 ? EVP_sha256() : kind == Kind::sha1 ? EVP_sha1() : EVP_md5();
  if (EVP_DigestInit_ex(context_of(context_.get()), function, nullptr) != 1) fail("OpenSSL cannot hash");
}

void Hasher::add(std::string_view bytes) { EVP_DigestUpdate(context_of(context_.get()), bytes.data(), bytes.size()); }

size_t Hasher::add_file(const std::filesystem::path& path) {
  const File file(path);
  std::string piece;
  for (size_t done = 0; done < file.size(); done += piece.size()) {
    piece.resize(std::min<size_t>(file.size() - done, 1 << 20));
    file.read(done, piece.size(), reinterpret_cast<uint8_t*>(piece.data()));
    add(piece);
  }
  return file.size();
}

std::string Hasher::finish_as_bytes() {
  std::array<uint8_t, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  EVP_DigestFinal_ex(context_of(context_.get()), digest.data(), &length);
  return {digest.begin(), digest.begin() + length};
}

std::string Hasher::finish() {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const uint8_t byte : finish_as_bytes()) hex += {kDigits[byte >> 4], kDigits[byte & 15]};
  return hex;
}

std::string sha256_of(std::string_view bytes) {
  Hasher hasher;
  hasher.add(bytes);
  return hasher.finish();
}

}  // namespace hearth
