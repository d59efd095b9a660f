# The toolchain and libraries. `make` creates this in .env/, with this processor's sysroot for glibc 2.28.
name: hearth
channels: [conda-forge]
dependencies:
  - gxx=14
  - cmake
  - ninja
  - ccache
  - pkg-config
  - libhwy>=1.3
  - cpp-httplib
  - nlohmann_json
  - libcurl
  - openssl
  - pcre2
  - libutf8proc
  - fmt
  - libedit
  - cmark-gfm
  - mdbook  # for the highlight.js in it
  - mpich
  - gtest
