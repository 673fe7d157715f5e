# The mutants that the instruction stepper has to catch: see mutant() in mutate.sh.
# shellcheck shell=bash disable=SC2034
sample_size=3

mutant keep_the_slots_of_the_dead log/acquire.cpp EveryPoint.TakeBackAcquiredSlot 'acquired' \
  'take_back(log, index, word);' ''

mutant take_back_a_committed_slot log/acquire.cpp EveryPoint.TakeBackASlotThatWasCommitted \
  'corrupt' 'follow_seal(tail, end.link);' '{}'

mutant recycle_an_unapplied_token group/retention.cpp EveryPoint.AddWithTokenThatIsRecycled \
  'repeats an entry' 'dedup::apply_tokens_before_retiring(segment);' ''

mutant dismiss_without_releasing group/membership.cpp EveryPoint.WorkerLeaves \
  'neither pending nor' 'leaver != leavers.end() && leaver->second.releases' 'false'

mutant let_a_letter_pass_a_late_success jobs/dispatcher.cpp EveryPoint.DeadLetterMeetsALateSuccess \
  'has succeeded is a dead letter' 'queue_.stop_dead_letter_moves();' '{}'

mutant forget_an_unfinished_move dedup/append.cpp EveryPoint.WorkerMovesADeadLetterAndIsOvertaken \
  '3 dead letters' 'if (last) move.finish(*last);' ''

mutant lower_the_last_id_over_old_records catalog/settings.cpp EveryPoint.LowerLastId \
  'below an entry|is not pending' 'has_record_above(log, id);' 'false;'

mutant take_a_moved_element_before_its_sync list/link.cpp PowerLoss.ListsAndMovesBetweenThem \
  'the moved element .* is lost' 'const bool is_safe =' 'take(*state, 1); const bool is_safe ='

mutant trust_the_skips_of_the_last_boot list/recovery.cpp \
  DiskListTest.ElementsThatAPowerLossBringsBackAreFoundFromBothEnds \
  'fewer elements|is passed over' 'skip.store(0, relaxed);' '{}'

mutant return_from_a_trim_that_is_open list/edit.cpp \
  DiskListTest.ATrimThatAHelperTakesOverIsWholeWhenItReturns 'Which is: . 1, 2' \
  $'taken.\n        help_finish(log);' 'taken.'

mutant recover_a_stream_as_a_list catalog/open.cpp \
  DiskListTest.TheSweepForEmptyListsLeavesStreamsToTheirOwnRecovery 'Failure' \
  'family.retention : other;' 'family.retention : other ? other : family.retention;'

mutant copy_between_seal_and_link list/push.cpp \
  'ListSteps.AMoveNoLongerReadsItsElementOnceItHasSealedASegmentForIt' 'after the seal' \
  'if (!fresh) return false;' 'if (!fresh) return false; value_ = element.bytes;'

mutant make_a_companion_unannounced api/companions.cpp \
  Companions.OneThatADeadPeerMadeForADeletedStreamIsRemoved 'a companion is left' \
  'const catalog::CompanionIntent intent(*of.log);' ''

mutant add_with_an_idle_pin log/pin.hpp EveryPoint.ProducerAddsInItsSpare \
  'torn|damaged|corrupt|lost' $'clear_idle_mark();\n    return true;' 'return true;' api/add.cpp

mutant read_past_unrecorded_entries group/delivery.hpp EveryPoint.GroupReadPastItsOwnPendingEntries \
  'lost|pending' 'last.blank != 0' 'false' api/consumer.cpp

mutant publish_before_writing writing/append.hpp EveryPoint.Add 'torn|damaged' \
  'write_records(segment, range, items, flags);' \
  'write_records(segment, range, items, flags);
   struct Late { std::byte& at; ~Late() { at = ~at; } } late{segment.data()[range.offset + 41]};
   late.at = ~late.at;' api/add.cpp
