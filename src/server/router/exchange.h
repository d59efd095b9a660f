#pragma once

#include "server/http.h"

// Requests to another server: a router's child, or for Ollama's commands the one that is running.
namespace hearth {

struct Endpoint {
  std::string url = "http://localhost";  // without a last slash
  std::string socket;                    // if set, the Unix socket to reach it by
};

struct Outgoing {
  std::string method;
  std::string target;     // path and query, percent-encoded
  std::string_view body;  // need only last until relay() returns
  std::vector<std::string> headers;
};

// An answer that comes in chunks becomes a stream, which ends with an error in the target's protocol if the server goes
// away. Once `gives_up` says so, or the stream is dropped, the connection is closed, and the server stops its work.
// Throws a 502 if there is no whole answer.
HttpResponse relay(const Endpoint& endpoint, const Outgoing& request, const std::function<bool()>& gives_up);

}  // namespace hearth
