#include "observe/segment_audit.hpp"

#include "format/checksum.hpp"

namespace shmq::observe {
namespace {

class SegmentWalk {
 public:
  SegmentWalk(const LogFile& log, const Span& segment, const SegmentRules& rules)
      : file_id_(log.header().identity.file),
        segment_(segment),
        rules_(rules),
        header_(log.file(), segment.offset),
        records_(log.file(), segment),
        end_(std::min<std::uint32_t>(rules.count_is_known ? segment.count : UINT32_MAX,
                                     format::record_count_bound(segment.allocated))) {
    try {
      const std::uint32_t indexed =
          std::min(end_, format::Progress::decode(peek(header_->indexed)).count);
      index_ = copy_array<std::uint32_t>(log.file(),
                                         segment.offset + format::bitmap_offset(segment.allocated) -
                                             sizeof(format::IndexEntry) * indexed,
                                         indexed);
      std::ranges::reverse(index_);
    } catch (const Damage& damage) {
      if (!rules.unsynced_from) note(damage.fault);
    }
  }

  SegmentAudit run() {
    if (rules_.has_checksums &&
        header_->checksum != format::segment_checksum(file_id_, segment_.ref.sequence,
                                                      segment_.first, header_->base)) {
      if (may_end()) return {};
      note("a segment's header fails its checksum");
    }
    for (format::Link link = records_.link_at(format::first_link); audit_.count < end_;) {
      if (!rules_.count_is_known && !format::is_record(link) &&
          (audit_.count >= index_.size() || may_end()))
        break;
      const std::size_t before = audit_.good.size();
      try {
        take_batch(link);
        audit_.last_link = link = records_.link_at(audit_.good.back().record.link());
      } catch (const Damage& damage) {
        audit_.good.resize(std::min(before, audit_.good.size()));
        if (may_end()) break;
        note(damage.fault);
        if (!skip_damage(link)) break;
      }
    }
    if (audit_.count == 0) audit_.last_link = records_.link_at(format::first_link);
    if (rules_.count_is_known) audit_.count = end_;
    if (rules_.is_sealed) check_seal();
    return std::move(audit_);
  }

 private:
  [[nodiscard]] bool may_end() const {
    return rules_.unsynced_from && segment_.first + audit_.count >= *rules_.unsynced_from;
  }
  [[nodiscard]] Id last_id(std::size_t back = 1) const {
    return audit_.good.size() < back ? header_->base
                                     : audit_.good[audit_.good.size() - back].record.id;
  }
  void note(const std::string& fault) {
    if (audit_.fault.empty()) audit_.fault = "after " + to_string(last_id()) + ", " + fault;
  }

  void keep(const Record& record, std::uint32_t index) {
    static_cast<void>(records_.entry(record));
    if (record.id <= last_id()) {
      // With no checksum to say which of the two is wrong, it is the one that is out of line.
      if (rules_.has_checksums || audit_.good.empty() || record.id <= last_id(2))
        throw Damage{"its IDs do not rise"};
      audit_.good.pop_back();
      note("its IDs do not rise");
    }
    if (!rules_.unsynced_from && index < index_.size() && index_[index] != record.offset)
      note("an index disagrees with its records");
    audit_.good.push_back({record, index});
  }

  // Checks and keeps the batch at `offset`. Without checksums, each record counts as a batch.
  void take_batch(format::Link offset) {
    std::uint32_t index = audit_.count;
    const Record leader = records_.at(offset, index);
    if (!rules_.has_checksums) {
      keep(leader, index);
      ++audit_.count;
      return;
    }
    const std::uint32_t stored = records_.record_header(offset).checksum;
    std::uint64_t content = 0;
    bool is_looking_ahead = false;
    try {
      format::for_each_in_batch(
          records_, leader, index, end_, [&](const Record& record, std::uint32_t at) {
            is_looking_ahead = false;
            content =
                format::digest_record(content, records_.record_header(record.offset, record.size));
            keep(record, at);
            index = at + 1;
            is_looking_ahead = true;
          });
    } catch (const Damage&) {
      if (!is_looking_ahead) throw;  // If the next record was of this batch, the checksum will say.
    }
    const Position position = segment_.first + audit_.count;
    require(stored == format::batch_checksum(file_id_, content, position, leader.id),
            "an entry fails its checksum");
    audit_.count = index;
  }

  // The index is the only other way to a record. It may lead to the one whose link was wrong.
  bool skip_damage(format::Link& link) {
    if (audit_.count >= index_.size() || index_[audit_.count] == link) ++audit_.count;
    while (audit_.count < index_.size() && !format::is_record(index_[audit_.count])) ++audit_.count;
    if (audit_.count >= index_.size()) return false;
    link = index_[audit_.count];
    return true;
  }

  void check_seal() {
    if (!audit_.fault.empty()) return;
    if (segment_.count != audit_.count || !format::is_sealed(audit_.last_link)) {
      note("a segment does not end where its slot says");
    } else if (last_id() != segment_.last_id && segment_.count != 0) {
      if (!rules_.has_checksums && last_id() > segment_.last_id) audit_.good.pop_back();
      note("a segment's last ID is not what its slot says");
    }
  }

  std::uint64_t file_id_;
  const Span& segment_;
  const SegmentRules& rules_;
  Copy<format::SegmentHeader> header_;
  Records records_;
  std::uint32_t end_;
  std::vector<std::uint32_t> index_;
  SegmentAudit audit_;
};

}  // namespace

SegmentAudit audit_segment(const LogFile& log, const Span& segment, const SegmentRules& rules) {
  return SegmentWalk(log, segment, rules).run();
}

}  // namespace shmq::observe
