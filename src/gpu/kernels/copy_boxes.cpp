// A workgroup reads a box by its source runs into workgroup memory, and writes it by its target
// runs. Tables say where everything is, so the kernel depends on neither the rank nor the
// permutation. Each thread works out its places once, and uses them for several boxes.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/box_layout.h"
#include "gpu/kernels/copy.h"

namespace tilewright::gpu {

namespace {

constexpr int64_t kOnes = 0xFFFFFFFF;

struct BoxKernel {
  static constexpr auto kName = "transpose_boxes";
  using Arguments = BoxArguments;

  int bytes, threads, items;
  bool whole_units, pads;

  auto operator<=>(const BoxKernel&) const = default;

  int unit() const { return unit_bytes(bytes); }
  int in_unit() const { return unit() / bytes; }

  // A unit that a thread moves in every box.
  struct Item {
    Val mask;     // The bits of a word that belong to the run. Zero if the unit does not exist.
    Val offset;   // From the box's first unit in the tensor.
    Vals places;  // In workgroup memory: of the source's unit, or of each of the target's elements.
  };

  std::vector<Item> locate(Builder& k, const Arguments& arguments, const Memory& table, Val record,
                           int side) const {
    const auto word = [&](const int64_t& field) { return k.argument(field, DType::u32); };
    const auto swizzled = [&](Val place, int scale) {
      return place ^
             (place / scale >> word(arguments.swizzle_shift)) % (kBankBytes / unit()) * scale;
    };
    const Arguments::Side& own = arguments.sides[side];
    const Vals header = table.load(record, kVectorBytes);
    const Vals first_box = table.load(record + kRecordHeader, kVectorBytes);
    const Val box_skew =
        side == kTarget && whole_units ? 0 : first_box[size_t{2} * side] % in_unit();

    std::vector<Item> found;
    for (int i = 0; i < items; ++i) {
      const Val index = k.thread() + int64_t{i} * threads;
      const Val run = (index * word(own.magic)) >> word(own.shift);
      const Val number = index - run * word(own.units);
      const Vals entry = table.load(word(own.first_run) + run, kVectorBytes);
      const Val skew = side == kTarget && whole_units ? 0 : (box_skew + entry[0]) % in_unit();
      const Val end = skew + header[2 + side];
      const Val exists = equal((header[side] - entry[3]) & word(arguments.spare_bits),
                               word(arguments.spare_bits)) &&
                         number * in_unit() < end;

      Item item{kOnes, 0, {}};
      if (in_unit() > 1 && (side == kTarget ? !whole_units : pads)) {
        const Val after = in_unit() - min(end - number * in_unit(), in_unit());
        item.mask =
            (kOnes << select(equal(number, 0), skew, 0) * bytes * 8) & (kOnes >> after * bytes * 8);
      }
      item.mask = select(exists, item.mask, 0);
      // Offsets may be negative, so they are divided as signed numbers.
      const DType index_type = k.workgroup().type;
      const Val start = convert(from_words(entry, index_type) + box_skew,
                                index_type == DType::u32 ? DType::i32 : DType::i64);
      item.offset = select(exists, convert(start >> log2_of(in_unit()), index_type) + number, 0);

      const Val run_start = first_box[0] % in_unit() + entry[2];
      // A unit that does not exist is stored after the box, which saves a register and a branch.
      if (side == kSource)
        item.places = {select(exists, swizzled(run_start / in_unit() + number, 1),
                              k.thread() + int64_t{threads} * items)};
      const Vals positions = table.load(
          word(arguments.first_position) + skew * word(own.units) + number, in_unit() == 4 ? 8 : 4);
      for (int element = 0; side == kTarget && element < in_unit(); ++element) {
        item.places.push_back(swizzled(
            run_start + ((positions[element / 2] >> (element % 2 * 16)) & 0xFFFF), in_unit()));
      }
      found.push_back(item);
    }
    return found;
  }

  void generate(Builder& k, const Arguments& arguments) const {
    k.set_threads(threads);
    const Memory source = k.input();
    const Memory target = k.output();
    const Memory table = k.table();
    const Memory box = k.shared(int64_t{threads} * (items + 1) * unit());
    const Memory corners = k.shared(kMaxBoxesInRecord * kVectorBytes);
    const Val record =
        k.argument(arguments.first_record) + k.workgroup() * k.argument(arguments.record_length);
    const auto corner = [&](Val number, int side) {
      const Vals entry = number.is(0) ? table.load(record + kRecordHeader, kVectorBytes)
                                      : corners.load(number, kVectorBytes);
      return from_words(std::span(entry).subspan(size_t{2} * side), record.type) / in_unit();
    };
    // Read as they are needed, the corners would put a trip to memory before every box.
    const Val count = table.load(record + 1, kVectorBytes)[0];
    k.when(k.thread() + kRecordHeader < k.argument(arguments.record_length), [&] {
      corners.store(k.thread(), kVectorBytes,
                    table.load(record + kRecordHeader + k.thread(), kVectorBytes));
    });

    const std::vector<Item> reads = locate(k, arguments, table, record, kSource);
    const auto fetch = [&](Val number) {
      const Val first = corner(number, kSource);
      Vals words;
      for (const Item& item : reads)
        std::ranges::copy(source.load(first + item.offset, unit()), std::back_inserter(words));
      return words;
    };
    const Vals first_words = fetch(0);
    const std::vector<Variable> held(first_words.begin(), first_words.end());
    const std::vector<Item> writes = locate(k, arguments, table, record, kTarget);
    for (int64_t i = 0; pads && i < items; ++i)
      box.store(k.thread() + i * threads, unit(), Vals(unit() / 4));
    if (pads) k.barrier();

    k.loop(0, count, 1, [&](Val number) {
      for (size_t next = 0; const Item& item : reads) {
        Vals words(unit() / 4);
        for (Val& word : words) word = pads ? held[next++].get() & item.mask : held[next++].get();
        box.store(item.places[0], unit(), words);
      }
      k.barrier();
      // The next box is on its way while this one is written.
      k.when(number + 1 < count, [&] {
        for (size_t next = 0; const Val& word : fetch(number + 1)) held[next++].set(word);
      });
      write(k, box, target, writes, corner(number, kTarget));
      k.barrier();
    });
  }

  void write(Builder& k, const Memory& box, const Memory& target, const std::vector<Item>& writes,
             Val corner) const {
    for (const Item& item : writes) {
      Vals words = box.load(item.places[0], bytes);
      for (int element = 1; element < in_unit(); ++element)
        words[0] = words[0] | box.load(item.places[element], bytes)[0] << (8 * bytes * element);
      k.when(equal(item.mask, kOnes), [&] { target.store(corner + item.offset, unit(), words); });
      k.when(!whole_units && item.mask - 1 < kOnes - 1,
             [&] { target.store_masked(corner + item.offset, words[0], item.mask); });
    }
  }
};

}  // namespace

void offer_boxes(Planner& planner, const Step& step, const CopyProblem& problem, int threads,
                 int items) {
  // Several waves, so that their uneven end costs little. Narrow elements take longer to set up.
  const int64_t threads_per_unit = problem.bytes < 4 ? 4096 : 8192;
  const int64_t units = int64_t{threads} * items;
  const BoxLayout layout = BoxLayout::fit(problem, units);
  if (!planner.offer(text("box {}x{} threads={} items={}", layout.run_length(kSource),
                          layout.run_length(kTarget), threads, items)))
    return;
  BoxLayout::Tables tables =
      layout.tables(units, planner.device().compute_units * threads_per_unit / threads);
  planner.launch(BoxKernel{problem.bytes, threads, items, layout.has_whole_units(), problem.pads},
                 tables.arguments, {step.inputs[0].slot, step.output.slot}, tables.workgroups,
                 std::move(tables.words));
}

}  // namespace tilewright::gpu
