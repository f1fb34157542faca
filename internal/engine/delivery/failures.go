package delivery

import (
	"slices"

	"github.com/pocketmq/mq/internal/engine/topiclog"
)

// A subscription's failure score rises with each failed attempt and falls with each ack, so it is high while most of
// the recent attempts fail.
const failingScore, maxFailureScore = 3, 20

func (s *State) score(change int64) {
	s.failureScore = min(max(s.failureScore+change, 0), maxFailureScore)
}

// KeepsFailing reports whether there have been several attempts of late, and most have failed. It takes more failures while
// many messages are out, since a consumer may report those before the acks of the same batch.
func (s *State) KeepsFailing() bool {
	return s.failureScore >= min(max(failingScore, s.leased/2), maxFailureScore)
}

// MostlyFails reports whether most of the recent attempts have failed, or all that there ever were.
func (s *State) MostlyFails() bool {
	return s.KeepsFailing() || s.failureScore > 0 && s.counters.Acked == 0
}

// HasFailed reports whether an unfinished message has failed or has been postponed.
func (s *State) HasFailed() bool {
	return s.retrying-s.unclaimed-s.queued+s.held > 0 || len(s.activeFailed(0)) > 0
}

// Failed returns up to limit of those messages, from a sequence number on, and perhaps some for which WaitsUntried is true.
func (s *State) Failed(from uint64, limit int) []topiclog.Message {
	refs := append(s.activeFailed(from), s.deferredRefs(from, limit)...)
	slices.Sort(refs)
	return s.messages(refs[:min(len(refs), limit)])
}

func (s *State) activeFailed(from uint64) (refs []Ref) {
	for ref, e := range s.active {
		if e.attempts > 0 && ref.Seq() >= from {
			refs = append(refs, ref)
		}
	}
	return refs
}

// WaitsUntried reports whether a message is deferred only for its turn or for another consumer, and has never failed.
func (s *State) WaitsUntried(m topiclog.Message) bool {
	if s.queued+s.unclaimed == 0 {
		return false
	}
	status := s.Status(m)
	return status.Stage == Ready && status.Attempts == 0
}
