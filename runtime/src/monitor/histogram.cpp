#include "tickloop/histogram.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace tickloop {

void Histogram::record(std::int64_t value, std::uint64_t times) {
  if (times == 0) return;
  value = std::max<std::int64_t>(value, 0);
  const std::size_t bucket = bucket_of(value);
  if (bucket >= counts_.size()) counts_.resize(bucket + 1);
  counts_[bucket] += times;
  count_ += times;
  max_ = std::max(max_, value);
}

void Histogram::merge(const Histogram& other) {
  for (const Bucket& bucket : other.buckets()) record(bucket.value, bucket.count);
}

Histogram Histogram::since(const Histogram& earlier) const {
  Histogram rest;
  for (const auto& [value, count] : buckets()) {
    const std::size_t bucket = bucket_of(value);
    rest.record(
        value,
        count - std::min(count, bucket < earlier.counts_.size() ? earlier.counts_[bucket] : 0));
  }
  return rest;
}

std::vector<Histogram::Bucket> Histogram::buckets() const {
  std::vector<Bucket> filled;
  for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket) {
    if (counts_[bucket] != 0) filled.push_back({middle_of(bucket), counts_[bucket]});
  }
  if (!filled.empty()) filled.back().value = max_;
  return filled;
}

double Histogram::mean() const {
  double sum = 0;
  for (const Bucket& bucket : buckets())
    sum += static_cast<double>(bucket.value) * static_cast<double>(bucket.count);
  return count_ == 0 ? 0 : sum / static_cast<double>(count_);
}

std::int64_t Histogram::percentile(double percent) const {
  if (!(percent >= 0 && percent <= 100))
    throw std::invalid_argument("tickloop: a percentile is from 0 to 100");
  // The small term keeps a product such as 0.999 * 1000 from rounding up to the next rank.
  const double rank = std::max(1.0, std::ceil(percent / 100 * static_cast<double>(count_) - 1e-6));
  if (rank >= static_cast<double>(count_)) return max_;
  std::uint64_t seen = 0;
  std::size_t bucket = 0;
  while (static_cast<double>(seen + counts_[bucket]) < rank) seen += counts_[bucket++];
  return std::min(middle_of(bucket), max_);
}

}  // namespace tickloop
