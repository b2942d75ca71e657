// One request through libcurl. It is also the transport under the body of its response. Loop thread
// only.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "fetch/gunzip.hpp"
#include "fetch/multi.hpp"
#include "http/backend.hpp"

namespace tickloop::detail {

class Download final : public Transport {
 public:
  Download(std::shared_ptr<Multi> multi, Url url, const RequestOptions& request,
           const ClientSettings& options, Site site);
  ~Download() override { leave_multi(); }

  void finish(CURLcode result) noexcept;
  void give_up(int error) noexcept;
  Multi& multi() const noexcept { return *multi_; }

  /// The handshake is complete once `response` has its status and headers.
  int continue_handshake() override;
  Transfer receive(std::span<char> room) override;
  Transfer send(std::span<const std::string_view> /*pieces*/) override { return {.error = EPIPE}; }
  /// Called when the stream is closed. Cancels the download.
  int end() override;
  bool has_peer_ended() override { return is_done_; }
  Address peer() const override { return {url_.host, url_.port}; }

  const std::shared_ptr<Response> response = std::make_shared<Response>();
  /// The last socket that libcurl waited on for this download, or null.
  std::shared_ptr<CurlSocket> socket;
  /// The error from creating a socket, or 0.
  int socket_error = 0;
  /// True if the loop could not watch the download's socket.
  bool is_unwatched = false;

 private:
  std::uint64_t bytes_below() const noexcept override;
  void leave_multi() noexcept;
  template <class T>
  void set(CURLoption option, T value);
  void set_connection(const ClientSettings& options);
  void set_request(const RequestOptions& request);
  static int before_sending(void* self, char* peer, char* local, int peers_port,
                            int local_port) noexcept;
  template <void (Download::*Add)(std::string_view)>
  static std::size_t on_bytes(char* bytes, std::size_t one, std::size_t size, void* self) noexcept;
  void add_header_line(std::string_view line);
  void add_body(std::string_view bytes);
  void end_head();
  std::size_t take_body(std::span<char> room);
  std::exception_ptr failure_from(CURLcode result) const noexcept;

  std::shared_ptr<Multi> multi_;
  Url url_;
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr,
                                                                       curl_slist_free_all};
  std::string upload_;
  EasyHandle handle_{curl_easy_init(), curl_easy_cleanup};
  std::size_t header_bytes_ = 0;
  bool has_head_ = false;
  std::string body_;
  std::size_t body_taken_ = 0;
  bool wants_gzip_;
  std::optional<Gunzip> gunzip_;
  bool may_repeat_ = false;
  bool was_sent_ = false;
  bool is_on_ended_connection_ = false;
  bool is_done_ = false;
  std::exception_ptr failure_;
};

}  // namespace tickloop::detail
