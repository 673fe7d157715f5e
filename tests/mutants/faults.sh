# The mutants that the instruction stepper has to catch: see mutant() in mutate.sh. They show at few
# points, so all points are tried, and only in a soak.
# shellcheck shell=bash disable=SC2034
sample_size=0
check_environment=(SHMQ_SOAK=1 SHMQ_TALLY=/dev/null)

mutant publish_before_writing log/append.cpp EveryPoint.Add 'torn|damaged' \
  'fill(tail, plot, messages);' \
  'fill(tail, plot, messages);
   struct Late { std::byte& at; ~Late() { at = ~at; } } late{tail.data()[plot.offset + 41]};
   late.at = ~late.at;'
mutant keep_the_claims_of_the_dead log/claim.cpp EveryPoint.Seal 'claim' \
  'take_back(log, index, word);' ''
