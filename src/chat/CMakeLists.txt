hearth_library(chat RECURSE USES hearth_text hearth_engine)
