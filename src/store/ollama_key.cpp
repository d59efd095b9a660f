#include "store/ollama_key.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <memory>

#include "base/file.h"
#include "store/hash.h"
#include "store/http.h"
#include "store/paths.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

constexpr size_t kKeyBytes = 32;
constexpr std::string_view kType = "ssh-ed25519";
constexpr const char* kOpening = "-----BEGIN OPENSSH PRIVATE KEY-----";

using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

const uint8_t* bytes_of(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }
uint8_t* room_in(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }

std::string to_base64(std::string_view bytes) {
  std::string text(bytes.size() / 3 * 4 + 5, '\0');
  text.resize(EVP_EncodeBlock(room_in(text), bytes_of(bytes), static_cast<int>(bytes.size())));
  return text;
}

// Empty if it is malformed. Padding becomes zeros.
std::string from_base64(std::string text) {
  std::erase_if(text, [](char c) { return c <= ' '; });
  std::string bytes(text.size(), '\0');
  bytes.resize(std::max(EVP_DecodeBlock(room_in(bytes), bytes_of(text), static_cast<int>(text.size())), 0));
  return bytes;
}

std::string random_bytes(int count) {
  std::string bytes(count, '\0');
  if (RAND_bytes(room_in(bytes), count) != 1) fail("OpenSSL has no random numbers");
  return bytes;
}

Key key_of(std::string_view seed) {
  Key key(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, bytes_of(seed), seed.size()), EVP_PKEY_free);
  if (!key) fail("OpenSSL cannot use Ed25519 keys");
  return key;
}

std::string public_key_of(std::string_view seed) {
  std::string bytes(kKeyBytes, '\0');
  size_t size = bytes.size();
  EVP_PKEY_get_raw_public_key(key_of(seed).get(), room_in(bytes), &size);
  return bytes;
}

// SSH's strings start with a big-endian length. Those here are under 256 bytes.
std::string field(std::string_view bytes) { return "\0\0\0"s + static_cast<char>(bytes.size()) + std::string(bytes); }

// The file, up to its public key: no cipher, no key derivation, and one key.
std::string file_start() { return "openssh-key-v1\0"s + field("none") + field("none") + field("") + "\0\0\0\1"s; }

std::string public_blob(std::string_view key) { return field(kType) + field(key); }

std::string public_line_of(std::string_view key) { return std::string(kType) + ' ' + to_base64(public_blob(key)); }

void write_new_key(const fs::path& path) {
  const std::string seed = random_bytes(kKeyBytes), key = public_key_of(seed), check = random_bytes(4);
  std::string secret = check + check + public_blob(key) + field(seed + key) + field("");
  for (char padding = 1; secret.size() % 8 != 0; ++padding) secret += padding;
  const std::string text = to_base64(file_start() + field(public_blob(key)) + field(secret));

  const AtomicFile published(path.string() + ".pub");
  published.write(public_line_of(key) + '\n');
  published.commit();
  const AppendFile draft(path.string() + ".new");
  fs::permissions(draft.path(), fs::perms::owner_read | fs::perms::owner_write);
  draft.clear();
  draft.write(kOpening);
  for (size_t at = 0; at < text.size(); at += 64) draft.write('\n' + text.substr(at, 64));
  draft.write("\n-----END OPENSSH PRIVATE KEY-----\n");
  draft.move_to(path);
}

}  // namespace

OllamaKey::OllamaKey() {
  const fs::path home = path_variable({"HOME"}), path = home / ".ollama" / "id_ed25519";
  if (home.empty()) fail("there is no folder for Ollama's key: set HOME");
  if (!fs::exists(path)) {
    make_folder(path.parent_path());
    const FileLock lock(path.string() + ".lock");
    if (!fs::exists(path)) write_new_key(path);
  }
  const std::string bytes = from_base64(text_between(read_file(path), kOpening, "-----"));
  // The public key, the length of the secret part, two check words, the public key again, and the length of the pair.
  const size_t blob = public_blob(std::string(kKeyBytes, '\0')).size();
  const size_t pair = file_start().size() + 4 + blob + 4 + 8 + blob + 4;
  if (bytes.starts_with(file_start()) && bytes.size() >= pair + 2 * kKeyBytes) {
    seed_ = bytes.substr(pair, kKeyBytes);
    public_ = bytes.substr(pair + kKeyBytes, kKeyBytes);
    if (public_key_of(seed_) == public_) return;
  }
  fail("{} is not an Ed25519 key without a passphrase", path.string());
}

std::string OllamaKey::public_line() const { return public_line_of(public_); }

std::string OllamaKey::authorize(std::string_view url) const {
  const std::string text = "GET," + std::string(url) + ',' + to_base64(sha256_of(""));
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(2 * kKeyBytes, '\0');
  size_t size = signature.size();
  if (EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key_of(seed_).get()) != 1 ||
      EVP_DigestSign(context.get(), room_in(signature), &size, bytes_of(text), text.size()) != 1) {
    fail("OpenSSL cannot sign");
  }
  return "Authorization: " + to_base64(public_blob(public_)) + ':' + to_base64(signature);
}

// 16 bytes in the base64 of URLs, without padding.
std::string random_nonce() {
  std::string text = to_base64(random_bytes(16)).substr(0, 22);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

}  // namespace hearth
