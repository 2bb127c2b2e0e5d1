// Short-time Fourier transforms. Frames are cut and summed by slices, which needs no table of
// places.
#include <algorithm>

#include "lower/aten/complex.h"

namespace aneroid::lower {
namespace {

struct Framing {
  explicit Framing(Call c)
      : length(c.per_axis("n_fft", 1, 1, {})[0]),
        hop(c.per_axis("hop_length", 1, 1, {length / 4})[0]),
        hops((length + hop - 1) / hop),
        window(c.has("window")
                   ? c.operand("window", DType::F32)
                   : full(c.builder(), {c.integer("win_length", length)}, DType::F32, 1)) {
    require(hops <= 4096, "its frames overlap {} times, which is too many", hops);
    const int64_t spare = length - size(window, 0).known();
    window = pad(window, 0, spare / 2, spare - spare / 2);
  }

  /// [batch, samples] as [batch, frames, length].
  Var frames_of(Var signal) const {
    const Dim count = (size(signal, 1) - length) / hop + 1;
    const Dim rows = count + (hops - 1);
    const Var blocks = reshape(narrow(pad(signal, 1, 0, hops * hop - length), 1, 0, rows * hop),
                               {size(signal, 0), rows, hop});
    Vars columns;
    for (int64_t i = 0; i < hops; ++i) {
      columns.push_back(slice(blocks, 1, i, i + 1 == hops ? INT64_MAX : i + 1 - hops));
    }
    return narrow(concat(columns, 2), 2, 0, length);
  }

  /// The reverse, where what overlaps adds up. It may end in less than a hop of zeros.
  Var summed(Var frames) const {
    const Var blocks = pad(frames, 2, 0, hops * hop - length);
    Var sum = like(frames, 0);
    for (int64_t i = 0; i < hops; ++i) {
      sum = sum + pad(narrow(blocks, 2, i * hop, hop), 1, i, hops - 1 - i);
    }
    return flatten(sum, 1);
  }

  int64_t length;
  int64_t hop;
  /// How many a frame spans.
  int64_t hops;
  Var window;
};

Lowered spectrogram(Call c) {
  const Framing framing(c);
  const Complex signal = complex_argument(c, "self");
  require(!c.flag("align_to_window"), "`align_to_window` is not supported");
  const Complex frames = signal.each([&](Var part) {
    const int64_t margin = c.flag("center") ? framing.length / 2 : 0;
    return framing.frames_of(
               padded(with_rank(part, 2), 1, margin, margin, c.text("pad_mode", "reflect"))) *
           framing.window;
  });
  const int64_t bins = c.flag("onesided", !signal.im) ? framing.length / 2 + 1 : framing.length;
  const Vars parts = Transform{framing.length, -1, c.flag("normalized") ? 0.5 : 0}
                         .of(frames, bins)
                         .each([&](Var part) {
                           return signal.re.rank() == 1 ? swap_axes(squeeze(part, 0), 0, 1)
                                                        : swap_axes(part, 1, 2);
                         })
                         .parts();
  return c.results.size() == 1 ? Vars{stack(parts, -1)} : parts;
}

Lowered signal_of_spectrogram(Call c) {
  const Framing framing(c);
  const Complex given = complex_argument(c, "self");
  const Complex spectra = given.each([](Var part) { return swap_axes(with_rank(part, 3), 1, 2); });
  const Transform inverse{framing.length, 1, c.flag("normalized") ? 0.5 : 1};
  const bool is_half = c.flag("onesided", !size(spectra.re, 2).is(framing.length));
  const Complex frames = is_half || !c.flag("return_complex") ? Complex{inverse.of_half(spectra)}
                                                              : inverse.of(spectra, framing.length);
  const Dim count = size(spectra.re, 1);
  const int64_t margin = c.flag("center", true) ? framing.length / 2 : 0;
  const Dim available = (count - 1) * framing.hop + (framing.length - margin);
  const Dim wanted = c.has("length") ? c.arg("length").dim() : available - margin;
  const Dim kept = c.has("length") ? least_of(wanted, available) : wanted;
  const auto overlaid = [&](Var all) {
    return narrow(framing.summed(all * framing.window), 1, margin, kept);
  };
  const Var envelope = overlaid(expand(framing.window, {1, count, framing.length}));
  const Complex signal = frames.each([&](Var part) {
    const Var samples = padded(overlaid(part) / envelope, 1, 0, wanted - kept);
    return given.re.rank() == 2 ? squeeze(samples, 0) : samples;
  });
  return signal.parts();
}

}  // namespace

Family spectrogram_ops() {
  return {
      // fp16 would drown the faint frequencies of a frame in the rounding of its loud ones.
      in_fp32({"stft",
               "self self_imag n_fft hop_length win_length window center pad_mode normalized "
               "onesided return_complex align_to_window",
               spectrogram}),
      {"istft",
       "self self_imag n_fft hop_length win_length window center normalized onesided length "
       "return_complex",
       signal_of_spectrogram},
  };
}

}  // namespace aneroid::lower
