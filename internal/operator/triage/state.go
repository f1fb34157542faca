package triage

import "github.com/pocketmq/mq"

// Explain says why a group is done with a message that it has not acked. It is empty for any other state.
func Explain(state mq.MessageState) string {
	switch state {
	case mq.StateFiltered:
		return "left out by the group's filter"
	case mq.StateSkipped:
		return "passed by a reset, or before the group's start"
	case mq.StateDiscarded:
		return "failed, and its dead letter is deleted"
	case mq.StateCancelled:
		return "withdrawn before the group had finished it"
	default:
		return ""
	}
}
