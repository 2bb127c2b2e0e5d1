// Non-maximum suppression. Boxes are (centre x, centre y, width, height).
#include <algorithm>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/view.h"

namespace aneroid::ops {
namespace {

/// From iOS 17 the boxes run along the last axis, and there is no score threshold and no count.
bool is_boxes_last(const OpCall& call) {
  return call.opset >= Opset::Ios17;
}

Types infer_suppression(const OpCall& call) {
  const Shape& scores = shape_of_rank(call, "scores", 3, 3);
  const int64_t kept = bounded(call, "max_boxes", 1);
  const DType boxes_dtype = call.type("boxes").dtype;
  const DType scores_dtype = call.type("scores").dtype;
  const Type indices{DType::I32, {scores[0], kept}};
  require(scores[is_boxes_last(call) ? 1 : 2] != 0, "there are no classes");
  if (is_boxes_last(call)) {
    check_shape(call, "boxes", {scores[0], 4, scores[2]});
    return {Type{boxes_dtype, {scores[0], 4, kept}},
            Type{scores_dtype, {scores[0], scores[1], kept}}, indices};
  }
  check_shape(call, "boxes", {scores[0], scores[1], 4});
  return {Type{boxes_dtype, {scores[0], kept, 4}}, Type{scores_dtype, {scores[0], kept, scores[2]}},
          indices, Type{DType::I32, {scores[0]}}};
}

struct Candidate {
  /// Counted over the whole batch.
  int64_t box;
  int64_t label;
  double score;
};

/// The boxes of one image, best first.
std::vector<Candidate> ranked(const Reals& scores, int64_t image) {
  const int64_t count = scores.shape()[1];
  const int64_t classes = scores.shape()[2];
  std::vector<Candidate> candidates;
  for (int64_t box = image * count; box < (image + 1) * count; ++box) {
    Candidate best{box, 0, -INFINITY};
    for (int64_t label = 0; label < classes; ++label) {
      if (scores[box * classes + label] > best.score) {
        best = {box, label, scores[box * classes + label]};
      }
    }
    candidates.push_back(best);
  }
  std::ranges::stable_sort(candidates, std::greater<>(), &Candidate::score);
  return candidates;
}

double intersection_over_union(const Reals& boxes, int64_t a, int64_t b) {
  double shared = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto edge = [&](int64_t box, double side) {
      return boxes[4 * box + axis] + side * std::abs(boxes[4 * box + 2 + axis]) / 2;
    };
    shared *= std::max(std::min(edge(a, 1), edge(b, 1)) - std::max(edge(a, -1), edge(b, -1)), 0.0);
  }
  const auto area = [&](int64_t box) { return std::abs(boxes[4 * box + 2] * boxes[4 * box + 3]); };
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

std::vector<Candidate> survivors(const OpCall& call, const Reals& boxes,
                                 const std::vector<Candidate>& candidates) {
  const double most_overlap = call.real("iou_threshold");
  const double least_score = call.real("score_threshold", -INFINITY);
  const bool per_class = call.flag("per_class_suppression");
  const int64_t limit = call.integer("max_boxes");
  std::vector<Candidate> kept;
  for (const Candidate& next : candidates) {
    // As in coremltools' reference, the best box stays even if it is under the threshold.
    if (std::ssize(kept) == limit || (next.score < least_score && !kept.empty())) {
      break;
    }
    const auto suppresses = [&](const Candidate& better) {
      return (!per_class || better.label == next.label) &&
             intersection_over_union(boxes, better.box, next.box) > most_overlap;
    };
    if (std::ranges::none_of(kept, suppresses)) {
      kept.push_back(next);
    }
  }
  return kept;
}

void copy_box(const Reals& from, int64_t source, Reals& to, int64_t target) {
  const int64_t width = from.shape()[2];
  for (int64_t i = 0; i < width; ++i) {
    to[target * width + i] = from[source * width + i];
  }
}

Results evaluate_suppression(const OpCall& call) {
  const auto turned = [&](const Tensor& x) {
    return is_boxes_last(call) ? transposed(x, {0, 2, 1}) : x;
  };
  const Reals boxes(turned(call.tensor("boxes")));
  const Reals scores(turned(call.tensor("scores")));
  const int64_t images = boxes.shape()[0];
  const int64_t limit = call.integer("max_boxes");
  Reals kept_boxes(Shape{images, limit, 4});
  Reals kept_scores(Shape{images, limit, scores.shape()[2]});
  Ints indices(Shape{images, limit});
  Ints counts(Shape{images});
  for (int64_t image = 0; image < images; ++image) {
    const std::vector<Candidate> kept = survivors(call, boxes, ranked(scores, image));
    counts[image] = std::ssize(kept);
    for (int64_t i = 0; i < limit; ++i) {
      indices[image * limit + i] = i < counts[image] ? kept[i].box % boxes.shape()[1] : -1;
      if (i < counts[image]) {
        copy_box(boxes, kept[i].box, kept_boxes, image * limit + i);
        copy_box(scores, kept[i].box, kept_scores, image * limit + i);
      }
    }
  }
  Results results = {turned(kept_boxes.tensor()), turned(kept_scores.tensor()), indices.tensor(),
                     counts.tensor()};
  results.resize(call.results.size());
  return results;
}

}  // namespace

Family detection_ops() {
  return {{"non_maximum_suppression", Opset::Ios15,
           "boxes scores iou_threshold! score_threshold?! max_boxes! per_class_suppression?!=false",
           infer_suppression, evaluate_suppression}};
}

}  // namespace aneroid::ops
