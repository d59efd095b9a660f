find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED)
hearth_library(store USES hearth_format CURL::libcurl OpenSSL::Crypto)
