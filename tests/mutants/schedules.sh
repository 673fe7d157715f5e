# The mutants that the scheduler has to catch: see mutant() in mutate.sh.
# shellcheck shell=bash disable=SC2034
sample_size=6

torn='is torn or overwritten'
unexplained='no order of the calls explains'
overwritten="$torn|$unexplained.*read"
lost_wake='a lost wake-up'

# Appending.
mutant publish_before_writing writing/append.hpp Races.ReadersSeeWholeEntriesInOneOrder "$torn" \
  'write_records(segment, range, items, flags);' \
  'write_records(segment, range, items, flags);
   struct Late { std::byte& at; ~Late() { at = ~at; } } late{segment.data()[range.offset + 41]};
   late.at = ~late.at;' api/add.cpp
mutant commit_by_plain_store writing/tail.hpp Races.ReadersSeeWholeEntriesInOneOrder "$unexplained" \
  '!segment.link(end.link_offset).replace(format::link_empty, range.offset, seq_cst)' \
  'segment.link(end.link_offset).store(range.offset, seq_cst), false' writing/tail.cpp
mutant wait_for_the_sealer log/segment_table.cpp Races.RivalWritersBothOpenASegment 'no progress' \
  '    follow_seal(segment, end.link);' ''

# Recycling.
mutant skip_the_pin_check log/acquire.cpp Races.LappedReaderKeepsItsBatch "$overwritten" \
  'last == 0 ? std::nullopt : find_pinner(log, last)' 'std::nullopt'
mutant take_the_living_for_dead peers/peer.cpp Races.LappedReaderKeepsItsBatch "$overwritten" \
  'file_.is_locked(id)' 'false'
mutant skip_the_version_bump group/view.cpp Races.RecyclerSparesANewGroup "$unexplained" \
  'log::bump_slot_versions(*log_);' ''
mutant change_policy_without_a_bump catalog/settings.cpp Races.RecyclerObeysANewPolicy "$unexplained" \
  'log::bump_slot_versions(log);' ''
mutant recycle_what_is_pending group/ledger.cpp Histories.GroupThatFreesRoom "$unexplained" \
  '!Ledger(group, segment, cursor).next_pending(0)' 'true'
mutant recycle_only_in_order log/recycler.cpp Races.OnePendingEntryHoldsOneSegment \
  "$unexplained.*full" \
  'if (const auto older = judge(log, sealed.ref, reason)) verdict = older;' ''
mutant count_a_trim_in_two_scans log/trim.cpp Races.TrimCountsAroundAGap "$unexplained.*trim" \
  'going = count_between(tail, before, head);' \
  'staying = count_from(tail, head), present = count_from(tail, before),
   going = present - std::min(present, staying);'

# Groups.
mutant do_not_record_the_last_delivery group/delivery.cpp Races.RivalConsumersShareNoEntry \
  "$unexplained" 'cursor.last_count != 0 && !we_acked_it_all' 'false'
mutant delete_past_a_read group/membership.cpp Races.DeliveryToADeletedConsumerHasNoOtherOwner \
  "$unexplained" '  fail_reads_under_way(group);' ''
mutant delete_past_a_claim group/membership.cpp Races.ClaimByADeletedConsumerLosesNothing \
  "$unexplained" 'plain.encode() != found->delivery.encode()' 'false'
mutant list_half_a_state group/ledger.hpp Races.ListingShowsNoHalfOfAClaim "$unexplained" \
  'table_.at(index).load();' 'table_.at(index).load_halves();' group/ledger.cpp
mutant list_without_a_second_look group/pending.cpp \
  Races.ListingKeepsAnEntryWhoseLastOwnerIsDeleted "$unexplained" \
  'found = scan.ledger().pending(found->index);' 'found.reset();'

# Removals, tokens and workers.
mutant delete_unannounced log/deletion.cpp Races.RemovalAgreesWithLengthAndDelivery 'miscounted' \
  'DeletionsUnderWay::put(1)' '0'
mutant commit_past_a_rival_token dedup/tokens.cpp Races.RivalProducersOfOneTokenAddOneEntry \
  'a token has two' 'if (has_token(tail.record_at(checked_))) return false;' ''
mutant scan_past_a_revival group/ledger.cpp Races.RevivedEntryEscapesScanAndRecycler \
  'a revived entry is lost' '          stop_revival(index);' ''
mutant revive_in_the_same_epoch group/revival.cpp Races.RevivedEntryEscapesScanAndRecycler \
  'a revived entry is lost' 'begin_epoch(group) - 1' 'before.epoch'
mutant dismiss_a_new_holder group/membership.cpp Races.DismissalSparesANameThatIsBackInUse \
  'a living consumer' 'begin_dismissal(group, owner, seen);' \
  'begin_dismissal(group, owner, group.entry_of(owner).word.load());'
mutant trust_a_changing_state group/pending_index.cpp Races.SummaryMissesNoChange 'out of date' \
  'found.delivery.status == DeliveryStatus::changing' 'false'
mutant trust_a_retiring_segment group/pending_index.cpp Races.SummaryMissesNoChange 'out of date' \
  'ledger.table().footer().retiring.load(seq_cst) != 0' 'false'
mutant move_a_letter_too_late dedup/append.cpp Races.RivalMoversMakeOneDeadLetterOfEach \
  'lost or repeated' 'if (!move.is_wanted()) return Id();' ''
mutant cancel_an_entry_that_is_leaving jobs/schedule.cpp \
  Races.AScheduledEntryIsEitherCancelledOrDeliveredOnce 'cancel has lied' \
  'if (found->delivery.owner == leaving(schedule)) break;' ''
mutant save_a_half_done_delivery snapshot/save.cpp \
  SaveRaces.AScheduledEntryComesOnceWhereverItsDeliveryMeetsTheCut 'doubled' \
  'finish_deliveries(*log);' ''
mutant raise_the_hint_without_a_second_look api/schedule.cpp \
  Races.APassHidesNoEntryThatIsScheduledMeanwhile 'not delivered' \
  'jobs::earliest_from(tier->view.log(), ends.at(number))' 'next_ms'

# Waking.
mutant leave_an_idle_member_unrung api/members.cpp Races.SelectorWithIdleMembersIsWoken "$lost_wake" \
  'if (ready_set_) ready_set_->forward_to(ticket);' ''
mutant sleep_without_a_last_look peers/wait.cpp Races.ReaderFallingAsleepIsWoken "$lost_wake" \
  $'hook_due);\n    if (awaited.attempt()) return true;' 'hook_due);'
mutant do_not_pass_the_wake_on group/delivery.cpp Races.OneBatchWakesEveryConsumerThatItFeeds \
  "$lost_wake" 'log::wake_one_of_group(group.log(), group.index());' ''
mutant clear_the_bit_blindly log/wait_list.cpp Races.WakerHidesNoNewSleeper "$lost_wake" \
  'list.state.replace(state, state & ~format::someone_waits, seq_cst);' \
  'list.state.store(state & ~format::someone_waits, seq_cst);'
mutant ack_without_a_wake group/acknowledger.cpp Races.LastAckOfASegmentWakesTheWriter \
  "$lost_wake" 'log::announce_room(group.log());' ''

# Lists.
doubled="$unexplained|fewer elements than it counts"
mutant pop_without_a_second_look list/scan.hpp \
  ListRaces.PopThatSawNoLeftPushNeverTakesALaterRightOne "$doubled" \
  'limit_ != endless || !may_hold(walker_.log(), from_)' 'true' list/edit.cpp
mutant read_without_moving_the_horizon list/helping.cpp \
  ListRaces.PopThatAPushOvertakesIsNotSeenAfterIt "$unexplained" \
  'limit == format::ListHorizon::get(state.word.low)' 'true'
mutant recycle_a_moves_outcome list/move_intent.cpp ListRaces.MoveSurvivesTheReuseOfItsTarget \
  "$doubled" 'aim == segment.value_or(aim)' '!segment'
mutant destroy_a_moves_outcome list/move_intent.cpp ListRaces.MoveSurvivesTheRemovalOfItsTarget \
  "$doubled" 'aim == segment.value_or(aim)' 'aim == segment'
mutant rotate_across_a_push list/push.cpp ListRaces.RotationHappensAtOneMoment "$unexplained" \
  'segment.first() + end.count != tail_before' 'false'
mutant drain_without_a_wake list/drained.cpp ListRaces.PopThatDrainsASegmentWakesAPusher \
  "$lost_wake" 'log::announce_room(log);' ''
