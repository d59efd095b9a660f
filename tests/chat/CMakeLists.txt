hearth_test(chat USES hearth_chat)
