hearth_library(chat USES hearth_text hearth_engine)
