#include "ir/content_key.h"

#include <algorithm>

#include "support/content_hash.h"

namespace aneroid {

std::string content_key(const Tensor& tensor) {
  constexpr int64_t kRun = 1 << 21;
  Content content(to_string(tensor.type()));
  const Tensor source = tensor.is_streamed() ? tensor : tensor.elements(0, tensor.count());
  for (int64_t first = 0; first < tensor.count(); first += kRun) {
    const int64_t count = std::min(kRun, tensor.count() - first);
    content.append(byte_size(tensor.dtype(), count),
                   [=] { return source.elements(first, count).bytes(); });
  }
  ContentHash hash;
  hash.add(content);
  return hash.uuid();
}

std::string opening_key(const Tensor& tensor) {
  constexpr int64_t kCompared = 256;
  const Tensor start = tensor.elements(0, std::min(kCompared, tensor.count())).as(DType::F32);
  return std::to_string(tensor.count()) + ' ' + std::string(start.bytes().view());
}

int DistinctTensors::number_of(const Tensor& tensor) {
  std::vector<Entry>& alike = by_opening_[opening_key(tensor)];
  const std::string key = alike.empty() ? "" : content_key(tensor);
  for (Entry& entry : alike) {
    entry.key = entry.key.empty() ? content_key(entry.tensor) : entry.key;
    if (entry.key == key) {
      return entry.number;
    }
  }
  alike.push_back({tensor, count_, key});
  return count_++;
}

}  // namespace aneroid
