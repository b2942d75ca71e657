#include "fetch/download.hpp"

namespace tickloop::detail {
namespace {

/// With this many unread bytes, the download is paused.
constexpr std::size_t most_unread = 256 << 10;
constexpr std::size_t most_header_bytes = 256 << 10;

}  // namespace

template <class T>
void Download::set(CURLoption option, T value) {
  if (const CURLcode result = curl_easy_setopt(handle_.get(), option, value); result != CURLE_OK)
    std::rethrow_exception(failure_from(result));
}

template <void (Download::*Add)(std::string_view)>
std::size_t Download::on_bytes(char* bytes, std::size_t /*one*/, std::size_t size,
                               void* self) noexcept try {
  (static_cast<Download*>(self)->*Add)({bytes, size});
  return size;
} catch (...) {
  static_cast<Download*>(self)->failure_ = std::current_exception();
  return 0;
}

Download::Download(std::shared_ptr<Multi> multi, Url url, const RequestOptions& request,
                   const ClientSettings& options, Site site)
    : multi_(std::move(multi)),
      url_(std::move(url)),
      upload_(request.body),
      // A range of a compressed body cannot be decompressed.
      wants_gzip_(options.decompress && request.method != "HEAD" &&
                  !header(request.headers, "Range")) {
  if (!handle_) throw std::bad_alloc();
  set(CURLOPT_ERRORBUFFER, message_.data());
  set(CURLOPT_URL, url_.text.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_NOSIGNAL, 1L);
  // Without this, a cancellation waits for the thread that looks the name up.
  set(CURLOPT_QUICK_EXIT, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_USERAGENT, "tickloop");
  set(CURLOPT_HEADERFUNCTION, on_bytes<&Download::add_header_line>);
  set(CURLOPT_HEADERDATA, this);
  set(CURLOPT_WRITEFUNCTION, on_bytes<&Download::add_body>);
  set(CURLOPT_WRITEDATA, this);
  set_connection(options);
  set_request(request);
  multi_->add(handle_.get(), *this, site);
}

void Download::set_connection(const ClientSettings& options) {
  set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
  set(CURLOPT_HTTP_VERSION,
      options.http2 ? long{CURL_HTTP_VERSION_2TLS} : long{CURL_HTTP_VERSION_1_1});
  if (options.proxy) set(CURLOPT_PROXY, options.proxy->c_str());
  if (options.unix_socket.starts_with('@')) {
    set(CURLOPT_ABSTRACT_UNIX_SOCKET, options.unix_socket.c_str() + 1);
  } else if (!options.unix_socket.empty()) {
    set(CURLOPT_UNIX_SOCKET_PATH, options.unix_socket.c_str());
  }
  set_trusted_issuers(handle_.get(), options);
  const auto set_pem = [this](CURLoption option, const std::string& text) {
    curl_blob blob{const_cast<char*>(text.data()), text.size(), CURL_BLOB_COPY};
    if (!text.empty()) set(option, &blob);
  };
  set_pem(CURLOPT_SSLCERT_BLOB, options.certificate);
  set_pem(CURLOPT_SSLKEY_BLOB, options.key);
}

void Download::set_request(const RequestOptions& request) {
  const auto add = [this](const std::string& line) {
    curl_slist* longer = curl_slist_append(headers_.get(), line.c_str());
    if (longer == nullptr) throw std::bad_alloc();
    if (!headers_) headers_.reset(longer);
  };
  // To libcurl, "Name;" is an empty value, and "Name:" suppresses a header that it would add.
  for (const auto& [name, value] : request.headers)
    add(trimmed(value).empty() ? name + ";" : (name + ": ").append(value));
  for (const char* name : {"Content-Type", "Expect"}) {
    if (!header(request.headers, name)) add(name + std::string(":"));
  }
  if (wants_gzip_ && !header(request.headers, "Accept-Encoding")) add("Accept-Encoding: gzip");
  set(CURLOPT_HTTPHEADER, headers_.get());
  set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  // libcurl sends a request again if a reused connection closes without an answer.
  may_repeat_ = is_one_of(request.method, {"get", "head", "options", "put", "delete"});
  set(CURLOPT_PREREQFUNCTION, before_sending);
  set(CURLOPT_PREREQDATA, this);
  if (request.method == "HEAD") {
    set(CURLOPT_NOBODY, 1L);
  } else if (!upload_.empty() || request.method == "POST" || request.method == "PUT") {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(upload_.size()));
    set(CURLOPT_POSTFIELDS, upload_.data());
  }
}

int Download::before_sending(void* self, char* /*peer*/, char* /*local*/, int /*peers_port*/,
                             int /*local_port*/) noexcept {
  Download& download = *static_cast<Download*>(self);
  // Newer libcurl versions reuse a connection without checking it. Nothing can be sent on a
  // connection that we shut down while it was idle, so this attempt does not count as a send.
  curl_socket_t connection = CURL_SOCKET_BAD;
  curl_easy_getinfo(download.handle_.get(), CURLINFO_ACTIVESOCKET, &connection);
  download.is_on_ended_connection_ = download.multi_->has_ended(connection);
  if (download.is_on_ended_connection_ || download.may_repeat_ ||
      !std::exchange(download.was_sent_, true))
    return CURL_PREREQFUNC_OK;
  download.failure_ = failure_of(ECONNRESET, [&] {
    return "fetch " + download.url_.text + " (the server closed without an answer)";
  });
  return CURL_PREREQFUNC_ABORT;
}

void Download::add_header_line(std::string_view line) {
  header_bytes_ += line.size();
  if (header_bytes_ > most_header_bytes)
    throw os_error(EMSGSIZE, "fetch " + url_.text + ": the headers have more than 256 KiB");
  if (has_head_) return;
  Headers& headers = response->headers;
  const std::size_t colon = line.find(':');
  if (line == "\r\n" || line == "\n") {
    long status = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
    response->status = static_cast<int>(status);
    has_head_ = status >= 200;
    has_head_ ? end_head() : headers.clear();
  } else if (line.starts_with(' ') || line.starts_with('\t')) {
    if (!headers.empty()) headers.back().second.append(" ").append(trimmed(line));
  } else if (colon != std::string_view::npos && !line.starts_with("HTTP/")) {
    headers.emplace_back(trimmed(line.substr(0, colon)), trimmed(line.substr(colon + 1)));
  }
}

void Download::end_head() {
  long version = 0;
  curl_easy_getinfo(handle_.get(), CURLINFO_HTTP_VERSION, &version);
  response->is_http2 = version == CURL_HTTP_VERSION_2_0;
  if (socket) socket->is_http2 = response->is_http2;
  const std::string encoding = header(response->headers, "Content-Encoding").value_or("");
  if (wants_gzip_ && is_one_of(encoding, {"gzip", "x-gzip"})) {
    gunzip_.emplace();
    std::erase_if(response->headers, [](const auto& each) {
      return is_one_of(each.first, {"content-encoding", "content-length"});
    });
  }
  notify();
}

void Download::add_body(std::string_view bytes) {
  body_ += bytes;
  if (body_.size() >= most_unread) multi_->hold_later(handle_.get());
  notify();
}

std::exception_ptr Download::failure_from(CURLcode result) const noexcept {
  long system_error = 0;
  curl_easy_getinfo(handle_.get(), CURLINFO_OS_ERRNO, &system_error);
  int code = EPROTO;
  if (result == CURLE_COULDNT_RESOLVE_HOST || result == CURLE_COULDNT_RESOLVE_PROXY)
    code = EHOSTUNREACH;
  if (result == CURLE_COULDNT_CONNECT)
    code = system_error != 0 ? static_cast<int>(system_error) : ECONNREFUSED;
  if (result == CURLE_PARTIAL_FILE || result == CURLE_GOT_NOTHING || result == CURLE_RECV_ERROR ||
      result == CURLE_SEND_ERROR || result == CURLE_HTTP2_STREAM)
    code = ECONNRESET;
  if (result == CURLE_OPERATION_TIMEDOUT) code = ETIMEDOUT;
  if (result == CURLE_OUT_OF_MEMORY) code = ENOMEM;
  // One header line exceeds 100 KiB. Newer versions report CURLE_TOO_LARGE.
  if ((code == ENOMEM || static_cast<int>(result) == 100) && header_bytes_ != 0 && !has_head_)
    code = EMSGSIZE;
  if (result == CURLE_COULDNT_CONNECT && socket_error != 0) code = socket_error;
  // libcurl reports these errors when it cannot open a file or a socket pair.
  if (code == EHOSTUNREACH || code == ENOMEM || result == CURLE_SSL_CACERT_BADFILE) {
    if (const int shortage = descriptor_shortage(); shortage != 0) code = shortage;
  }
  long proxys_answer = 0;
  curl_easy_getinfo(handle_.get(), CURLINFO_HTTP_CONNECTCODE, &proxys_answer);
  if (proxys_answer >= 300)
    code = proxys_answer == 403 || proxys_answer == 407 ? EACCES : EHOSTUNREACH;
  return failure_of(code, [&] {
    const std::string cause = proxys_answer >= 300
                                  ? "the proxy answered " + std::to_string(proxys_answer)
                              : message_.front() != '\0' ? message_.data()
                                                         : curl_easy_strerror(result);
    return "fetch " + url_.text + " (" + cause + ")";
  });
}

void Download::finish(CURLcode result) noexcept {
  // libcurl gives up after a few connections that were closed while idle, so restart it.
  if (std::exchange(is_on_ended_connection_, false) && !failure_ && multi_->restart(handle_.get()))
    return;
  if (!failure_ && (result != CURLE_OK || !has_head_))
    failure_ = failure_from(result != CURLE_OK ? result : CURLE_GOT_NOTHING);
  is_done_ = true;
  leave_multi();
  notify();
}

void Download::leave_multi() noexcept {
  multi_->remove(handle_.get());
  socket = nullptr;
}

void Download::give_up(int error) noexcept {
  if (is_done_) return;
  failure_ = failure_of(error, [this] { return "fetch " + url_.text; });
  finish(CURLE_OK);
}

// Partial headers do not count as progress, so all of them must arrive within one timeout of the
// end of the upload.
std::uint64_t Download::bytes_below() const noexcept {
  if (has_head_) return socket ? socket->wake_ups : 0;
  curl_off_t uploaded = 0;
  curl_easy_getinfo(handle_.get(), CURLINFO_SIZE_UPLOAD_T, &uploaded);
  return uploaded == 0
             ? 0
             : static_cast<std::uint64_t>(uploaded) * 2 - (socket ? socket->undelivered() : 0);
}

int Download::continue_handshake() {
  if (!has_head_ && is_done_) std::rethrow_exception(failure_);
  return has_head_ ? 0 : EAGAIN;
}

std::size_t Download::take_body(std::span<char> room) {
  std::string_view left = std::string_view(body_).substr(body_taken_);
  const Transfer got =
      gunzip_ ? gunzip_->unpack(left, room) : Transfer{left.copy(room.data(), room.size())};
  if (got.error != 0) throw os_error(got.error, "fetch " + url_.text + " (its gzip is damaged)");
  body_taken_ = gunzip_ ? body_.size() - left.size() : body_taken_ + got.bytes;
  if (body_taken_ == body_.size()) {
    body_.clear();
    body_taken_ = 0;
  }
  return got.bytes;
}

Transfer Download::receive(std::span<char> room) {
  if (const std::size_t count = take_body(room); count != 0) return {count};
  if (socket) socket->resume();
  if (!is_done_) return {.error = EAGAIN};
  if (failure_) std::rethrow_exception(failure_);
  if (gunzip_ && gunzip_->is_inside_a_member())
    throw os_error(ECONNRESET, "fetch " + url_.text + " (its gzip is cut short)");
  return {};
}

int Download::end() {
  give_up(ECANCELED);
  return 0;
}

}  // namespace tickloop::detail
