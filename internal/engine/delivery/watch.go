package delivery

import "github.com/pocketmq/mq/internal/format/record"

// Ending tells how a watched message has ended. It has all that its watcher needs, since retention may remove the
// message at once. If its Stage is under way, the message has left in a way that only Status can tell.
type Ending struct {
	ID record.ID
	Status
	Result string
}

// Watch puts an Ending in the report once the message at seq is finished or held. That ends the watch. Neither a reset nor
// the commit of an offset is reported.
func (s *State) Watch(seq uint64, id record.ID) {
	if s.watched == nil {
		s.watched = map[uint64]record.ID{}
	}
	s.watched[seq] = id
}

// Unwatch undoes Watch.
func (s *State) Unwatch(seq uint64) { delete(s.watched, seq) }

func (s *State) ended(seq uint64, how Status, result string) {
	if len(s.watched) > 0 {
		s.reportEnding(seq, how, result)
	}
}

func (s *State) reportEnding(seq uint64, how Status, result string) {
	if id, ok := s.watched[seq]; ok {
		delete(s.watched, seq)
		s.report.Endings = append(s.report.Endings, Ending{id, how, result})
	}
}
