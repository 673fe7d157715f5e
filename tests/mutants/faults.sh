# The mutants that the instruction stepper has to catch: see mutant() in mutate.sh. Outside a soak it
# is only checked that they still apply.
# shellcheck shell=bash disable=SC2034
sample_size=0

mutant keep_the_claims_of_the_dead log/claim.cpp EveryPoint.TakeBackClaim 'claimed' \
  'take_back(log, index, word);' ''

mutant take_back_a_committed_claim log/claim.cpp EveryPoint.TakeBackAClaimThatWasCommitted \
  'corrupt' 'follow_seal(tail, end.link);' '{}'

mutant recycle_an_unapplied_token log/recycler.cpp EveryPoint.AddWithTokenThatIsRecycled \
  'repeats an entry' 'save_tokens(*segment, end);' ''

mutant dismiss_without_releasing group/membership.cpp EveryPoint.WorkerLeaves \
  'neither pending nor' 'releases && plain.owner == owner' 'false'

mutant forget_an_unfinished_move log/append.cpp EveryPoint.WorkerMovesADeadLetterAndIsOvertaken \
  '3 dead letters' 'if (last) move.finish(*last);' ''

mutant lower_the_last_id_over_old_records log/seal.cpp EveryPoint.LowerLastId \
  'below an entry|is not pending' 'has_record_above(log, id);' 'false;'

# This shows at few points, so all are tried.
thorough=1
mutant publish_before_writing log/append.cpp EveryPoint.Add 'torn|damaged' \
  'fill(tail, plot, messages);' \
  'fill(tail, plot, messages);
   struct Late { std::byte& at; ~Late() { at = ~at; } } late{tail.data()[plot.offset + 41]};
   late.at = ~late.at;'
