// The box transpose, for any permutation, rank and alignment, and for region transposes: a batch of
// crops, each with a shape of its own.
//
// A box is a block of the tensor that is contiguous in long runs on both sides (primitive/box.h). A
// workgroup reads it by its source runs into workgroup memory, and writes it by its target runs, so
// both sides are coalesced. Threads move units: a word, or one element if that is wider.
//
//   look up where this thread's units lie in a box: in the source, in shared, in the target
//   held = load the first box's source units
//   for each of this workgroup's boxes:
//     shared = held; barrier
//     held = load the next box's source units          in flight during the stores
//     for each target unit:  gather its elements from shared, and store it; barrier
//
// Tables from the host say where everything is (box_layout.h), so one kernel serves every rank and
// permutation, and divides by nothing. All of a workgroup's boxes are cut alike by the edge of
// their region, so each thread's lookup serves them all. Where a run ends inside a word, the store
// is masked. A padded region's boxes start as zeros, and cover the whole slot of their sample.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/copy/box_layout.h"
#include "gpu/kernels/copy/copy.h"

namespace tilewright::gpu {

namespace {

// A run's entry in the table.
struct RunEntry {
  Vals words;

  Val low_offset() const { return words[0]; }
  Val offset(DType index_type) const { return from_words(words, index_type); }
  Val shared_place() const { return words[2]; }
  Val coordinates() const { return words[3]; }
};

// The first vector of a workgroup's record.
struct RecordHeader {
  Vals words;

  Val limits(int side) const { return words[side]; }
  Val run_length(int side) const { return words[2 + side]; }
};

// A box's entry in a record: where it starts on each side.
struct BoxCorner {
  Vals words;

  Val low_offset(int side) const { return words[size_t{2} * side]; }
  Val offset(int side, DType index_type) const {
    return from_words(std::span(words).subspan(size_t{2} * side), index_type);
  }
};

struct BoxTranspose {
  static constexpr auto kName = "transpose_boxes";
  using Arguments = BoxArguments;

  int bytes, threads, items;
  bool whole_units, pads;

  auto operator<=>(const BoxTranspose&) const = default;

  int unit() const { return unit_bytes(bytes); }
  int in_unit() const { return unit() / bytes; }

  // A unit that a thread moves in every box.
  struct Item {
    Val mask = kWholeWord;  // The bits of a word that belong to the run. Zero if there is no unit.
    Val offset = 0;         // From the box's first unit in the tensor.
    // In workgroup memory: of the source's unit, or of each of the target's elements.
    Vals places = {};
  };

  void generate(Builder& kernel, const Arguments& args) const {
    kernel.set_threads(threads);
    const Memory source = kernel.input();
    const Memory target = kernel.output();
    const Memory table = kernel.table();
    const Memory box = kernel.shared(int64_t{threads} * (items + 1) * unit());
    const Memory corners = kernel.shared(kMaxBoxesInRecord * kVectorBytes);
    const Val record = kernel.argument(args.first_record) +
                       kernel.workgroup() * kernel.argument(args.record_length);
    const auto first_unit = [&](Val number, int side) {
      const BoxCorner corner{number.is(0) ? table.load(record + kRecordHeader, kVectorBytes)
                                          : corners.load(number, kVectorBytes)};
      return corner.offset(side, record.type) / in_unit();
    };
    // Read as they are needed, the corners would put a trip to global memory before every box.
    const Val boxes = table.load(record + 1, kVectorBytes)[0];
    kernel.when(kernel.thread() + kRecordHeader < kernel.argument(args.record_length), [&] {
      corners.store(kernel.thread(), kVectorBytes,
                    table.load(record + kRecordHeader + kernel.thread(), kVectorBytes));
    });

    const std::vector<Item> reads = look_up(kernel, args, table, record, kSource);
    const auto load_box = [&](Val number) {
      const Val first = first_unit(number, kSource);
      Vals words;
      for (const Item& item : reads)
        std::ranges::copy(source.load(first + item.offset, unit()), std::back_inserter(words));
      return words;
    };
    const Vals first_words = load_box(0);
    const std::vector<Variable> held(first_words.begin(), first_words.end());
    const std::vector<Item> writes = look_up(kernel, args, table, record, kTarget);
    const int unit_words = unit() / kWordBytes;
    for (int64_t i = 0; pads && i < items; ++i)
      box.store(kernel.thread() + i * threads, unit(), Vals(unit_words));
    if (pads) kernel.barrier();

    kernel.loop(0, boxes, 1, [&](Val number) {
      for (size_t next = 0; const Item& item : reads) {
        Vals words(unit_words);
        for (Val& word : words) word = pads ? held[next++].get() & item.mask : held[next++].get();
        box.store(item.places[0], unit(), words);
      }
      kernel.barrier();
      kernel.when(number + 1 < boxes, [&] {
        for (size_t next = 0; const Val& word : load_box(number + 1)) held[next++].set(word);
      });
      store_box(kernel, box, target, writes, first_unit(number, kTarget));
      kernel.barrier();
    });
  }

  // A run's skew is how far into a unit it starts.
  std::vector<Item> look_up(Builder& kernel, const Arguments& args, const Memory& table, Val record,
                            int side) const {
    const auto word = [&](const int64_t& field) { return kernel.argument(field, DType::u32); };
    const auto swizzled = [&](Val place, int scale) {
      return place ^ (place / scale >> word(args.swizzle_shift)) % (kBankBytes / unit()) * scale;
    };
    const Arguments::Side& own = args.sides[side];
    const bool is_aligned = side == kTarget && whole_units;
    const RecordHeader header{table.load(record, kVectorBytes)};
    const BoxCorner first_box{table.load(record + kRecordHeader, kVectorBytes)};
    const Val box_skew = is_aligned ? 0 : first_box.low_offset(side) % in_unit();

    std::vector<Item> found;
    for (int i = 0; i < items; ++i) {
      const Val index = kernel.thread() + int64_t{i} * threads;
      const Val run_number = (index * word(own.magic)) >> word(own.shift);
      const Val in_run = index - run_number * word(own.units);
      const RunEntry run{table.load(word(own.first_run) + run_number, kVectorBytes)};
      const Val skew = is_aligned ? 0 : (box_skew + run.low_offset()) % in_unit();
      const Val end = skew + header.run_length(side);
      const Val exists = equal((header.limits(side) - run.coordinates()) & word(args.spare_bits),
                               word(args.spare_bits)) &&
                         in_run * in_unit() < end;

      Item item;
      if (in_unit() > 1 && (side == kTarget ? !whole_units : pads)) {
        const Val after = in_unit() - min(end - in_run * in_unit(), in_unit());
        item.mask = (kWholeWord << select(equal(in_run, 0), skew, 0) * bytes * CHAR_BIT) &
                    (kWholeWord >> after * bytes * CHAR_BIT);
      }
      item.mask = select(exists, item.mask, 0);
      // Offsets may be negative, so they are divided as signed numbers.
      const DType index_type = kernel.workgroup().type;
      const Val start = convert(run.offset(index_type) + box_skew,
                                index_type == DType::u32 ? DType::i32 : DType::i64);
      item.offset = select(exists, convert(start >> log2_of(in_unit()), index_type) + in_run, 0);

      const Val run_start = first_box.low_offset(kSource) % in_unit() + run.shared_place();
      // A unit that does not exist is stored after the box, which saves a register and a branch.
      if (side == kSource)
        item.places = {select(exists, swizzled(run_start / in_unit() + in_run, 1),
                              kernel.thread() + int64_t{threads} * items)};
      const Vals positions = table.load(word(args.first_position) + skew * word(own.units) + in_run,
                                        position_entry_words(in_unit()) * kWordBytes);
      for (int element = 0; side == kTarget && element < in_unit(); ++element) {
        const Val position =
            (positions[element / 2] >> (element % 2 * kPositionBits)) & ((1 << kPositionBits) - 1);
        item.places.push_back(swizzled(run_start + position, in_unit()));
      }
      found.push_back(item);
    }
    return found;
  }

  void store_box(Builder& kernel, const Memory& box, const Memory& target,
                 const std::vector<Item>& writes, Val first_unit) const {
    for (const Item& item : writes) {
      Vals words = box.load(item.places[0], bytes);
      for (int element = 1; element < in_unit(); ++element)
        words[0] = words[0] | box.load(item.places[element], bytes)[0]
                                  << (CHAR_BIT * bytes * element);
      kernel.when(equal(item.mask, kWholeWord),
                  [&] { target.store(first_unit + item.offset, unit(), words); });
      // One comparison finds the masks that are neither empty nor whole.
      kernel.when(!whole_units && item.mask - 1 < kWholeWord - 1,
                  [&] { target.store_masked(first_unit + item.offset, words[0], item.mask); });
    }
  }
};

}  // namespace

void offer_boxes(Planner& planner, const Step& step, const CopyProblem& problem, int threads,
                 int items) {
  // Several waves, so that their uneven end costs little. Narrow elements take longer to set up.
  const int64_t threads_per_unit =
      int64_t{planner.device().unit_threads} * (problem.bytes < kWordBytes ? 2 : 4);
  const int64_t units = int64_t{threads} * items;
  const BoxLayout layout = BoxLayout::fit(problem, units);
  if (!planner.offer(text("box {}x{} threads={} items={}", layout.run_length(kSource),
                          layout.run_length(kTarget), threads, items)))
    return;
  BoxLayout::Tables tables =
      layout.tables(units, planner.device().compute_units * threads_per_unit / threads);
  planner.launch(BoxTranspose{.bytes = problem.bytes,
                              .threads = threads,
                              .items = items,
                              .whole_units = layout.has_whole_units(),
                              .pads = problem.pads},
                 tables.arguments,
                 {.workgroups = tables.workgroups,
                  .slots = {step.inputs[0].slot, step.output.slot},
                  .table = std::move(tables.words)});
}

}  // namespace tilewright::gpu
