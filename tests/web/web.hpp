// What the tests of TLS and of fetch share.
#pragma once

#include "support/fixtures.hpp"

inline std::string pem(const std::string& name) { return CERTIFICATES + name + ".pem"; }

inline tl::TlsOptions showing(const std::string& name) {
  return {.certificates = {{pem(name)}}, .ca_file = pem("ca")};
}

inline tl::TlsOptions trusting() { return {.ca_file = pem("ca")}; }
