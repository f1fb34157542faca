package wire

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/errs"
)

// Revision is that of this release's schema, which both ends tell each other in a Hello. A release that says nothing has
// revision 0. Either end ignores the fields that it does not know, so the newer one has to see that none of them matters.
const Revision = 1

// firstMethods is those that revision 0 has.
var firstMethods = strings.Fields(`
	Hello Goodbye DeclareTopic ReplaceTopic DeleteTopic GetTopic ListTopics DeclareGroup ReplaceGroup DeleteGroup
	GetGroup ListGroups Unsubscribe Send SendStream CountQueues Recall Reschedule Prepare Resolve NextCheck
	ListTransactions OpenConsumer Subscribe CloseConsumer Receive Settle Next Poll Commit SeekTo GetAssignment Read
	SetOffset SendBack AwaitPeers LockQueues GetBacklog GetGroupBacklog ListBlockedGroups GetStats Browse FindByID
	GetStatus GetTrace ResetOffset SetPaused Redrive Purge RemoveMember Export`)

// ErrNoResults is what Adapt returns for an ack whose result a server would ignore.
var ErrNoResults = tooOldFor("an ack's result")

// Adapt rewrites a request for a server of a revision, or returns an error if that would ignore a part of it.
func Adapt(request any, revision uint32) error {
	if revision > 0 {
		return nil
	}
	unpack(request)
	var messages []*Message
	var hasResults bool
	switch r := request.(type) {
	case *TopicChange:
		if r.GetConfig().GetShards() > 1 {
			return tooOldFor("a topic's Shards")
		}
	case *GroupChange:
		return checkGroupConfig(r.GetConfig())
	case interface{ GetMessages() []*Message }:
		messages = r.GetMessages()
	case interface{ GetOutcomes() []*Outcome }:
		for _, o := range r.GetOutcomes() {
			hasResults = hasResults || len(o.GetResult()) > 0
			if o.GetVerdict() == Outcome_ACK {
				messages = append(messages, o.GetSends()...)
			}
		}
	}
	for _, m := range messages {
		switch {
		case m.GetPriority() != 0:
			return tooOldFor("a message's Priority")
		case m.GetTenant() != "":
			return tooOldFor("a message's Tenant")
		case m.GetDedupMode() != 0:
			return tooOldFor("a message's DedupMode")
		}
	}
	if hasResults {
		return ErrNoResults
	}
	return nil
}

func checkGroupConfig(c *GroupConfig) error {
	switch {
	case c.GetRateLimit() != 0:
		return tooOldFor("a group's RateLimit")
	case c.GetTenantRateLimit() != 0:
		return tooOldFor("a group's TenantRateLimit")
	case c.GetTenantConcurrency() != 0:
		return tooOldFor("a group's TenantConcurrency")
	case c.GetJitter() != 0:
		return tooOldFor("a group's Jitter")
	}
	return nil
}

// CheckProcedure returns an error if a server of a revision lacks an RPC.
func CheckProcedure(procedure string, revision uint32) error {
	if method := path.Base(procedure); revision == 0 && !slices.Contains(firstMethods, method) {
		return tooOldFor("the call " + method)
	}
	return nil
}

// tooOldFor returns the error of a call that needs something which its server lacks.
func tooOldFor(what string) error {
	return fmt.Errorf("%w: %w: the server, or the cluster's leader, runs a release that does not know %s; upgrade it first",
		errs.ErrInvalid, errors.ErrUnsupported, what)
}
