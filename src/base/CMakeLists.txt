find_package(fmt 11.1 REQUIRED)
find_package(Threads REQUIRED)
hearth_library(base USES fmt::fmt Threads::Threads)
