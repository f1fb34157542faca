package remoting

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/pocketmq/mq/internal/errs"
)

// The codes of requests.
const (
	reqSend                = 10
	reqPull                = 11
	reqQuery               = 12
	reqQueryOffset         = 14
	reqCommitOffset        = 15
	reqCreateTopic         = 17
	reqTopicConfigs        = 21
	reqBrokerStatus        = 28
	reqOffsetByTime        = 29
	reqEndOffset           = 30
	reqFirstOffset         = 31
	reqEarliestTime        = 32
	reqView                = 33
	reqHeartbeat           = 34
	reqUnregister          = 35
	reqSendBack            = 36
	reqEndTransaction      = 37
	reqMembers             = 38
	reqCheckTransaction    = 39 // to the client
	reqRebalance           = 40 // to the client
	reqLock                = 41
	reqUnlock              = 42
	reqCheckFilter         = 46
	reqDeleteSetting       = 102
	reqRoute               = 105
	reqClusterInfo         = 106
	reqUpdateGroup         = 200
	reqGroups              = 201
	reqTopicStats          = 202
	reqConsumerConnections = 203
	reqProducerConnections = 204
	reqTopics              = 206
	reqDeleteGroup         = 207
	reqProgress            = 208
	reqDeleteTopic         = 215
	reqDeleteRoute         = 216
	reqReset               = 222
	reqClusterTopics       = 224
	reqSubscribers         = 300
	reqSendCompact         = 310
	reqRate                = 315
	reqSendBatch           = 320
	reqReply               = 324
	reqReplyCompact        = 325
	reqPushReply           = 326 // to the client
	reqTopicConfig         = 351
	reqGroupConfig         = 352
	reqLitePull            = 361
	reqRecall              = 370
	reqAssign              = 400
)

// The codes of responses.
const (
	codeSuccess          = 0
	codeError            = 1
	codeUnsupported      = 3
	codeIllegalMessage   = 13
	codeUnavailable      = 14
	codeNoPermission     = 16
	codeNoTopic          = 17
	codeNothingNew       = 19
	codePullAgain        = 20
	codeOffsetMoved      = 21
	codeNotFound         = 22
	codeBadFilter        = 23
	codeNoSubscription   = 24
	codeNoGroup          = 26
	codeOffline          = 206
	codeIllegalOperation = 604
)

// handlers serve all requests but sends and pulls, in order of arrival.
var handlers = map[int]func(*conn, context.Context, *request) (command, error){
	reqEndTransaction: (*conn).endTransaction, reqSendBack: (*conn).sendBack, reqRecall: (*conn).recall,
	reqHeartbeat: (*conn).heartbeat, reqUnregister: (*conn).unregister, reqCheckFilter: (*conn).checkFilter,
	reqMembers: (*conn).members, reqAssign: (*conn).assign, reqLock: (*conn).lock, reqUnlock: (*conn).lock,
	reqQueryOffset: (*conn).queryOffset, reqCommitOffset: (*conn).commitOffset,
	reqFirstOffset: (*conn).firstOffset, reqEndOffset: (*conn).endOffset, reqOffsetByTime: (*conn).offsetByTime,
	reqQuery: (*conn).query, reqView: (*conn).view, reqEarliestTime: (*conn).earliestTime,

	reqClusterInfo: (*conn).clusterInfo, reqBrokerStatus: (*conn).brokerStatus, reqRate: (*conn).rate,
	reqDeleteSetting: (*conn).deleteSetting,
	reqRoute:         (*conn).route, reqTopics: (*conn).listTopics, reqClusterTopics: (*conn).listTopics,
	reqTopicConfig: (*conn).topicConfig, reqTopicConfigs: (*conn).topicConfigs,
	reqCreateTopic: (*conn).createTopic, reqDeleteTopic: (*conn).deleteTopic, reqDeleteRoute: (*conn).deleteTopic,
	reqGroups: (*conn).listGroups, reqGroupConfig: (*conn).groupConfig, reqSubscribers: (*conn).listSubscribers,
	reqUpdateGroup: (*conn).updateGroup, reqDeleteGroup: (*conn).deleteGroup,
	reqTopicStats: (*conn).topicStats, reqProgress: (*conn).progress, reqReset: (*conn).reset,
	reqConsumerConnections: (*conn).consumerConnections, reqProducerConnections: (*conn).producerConnections,
}

// maxDocument bounds a body that is JSON.
const maxDocument = 1 << 20

// request is a client's command. Its methods read arguments, and leave the first fault in err.
type request struct {
	*command
	err error
}

func (r *request) text(name string) string {
	if r.Fields[name] == "" && r.err == nil {
		r.err = errs.Invalid("the request has no %s", name)
	}
	return r.Fields[name]
}

func (r *request) int64(name string) int64 { return r.number(name, r.text(name), 64) }
func (r *request) int(name string) int     { return int(r.number(name, r.text(name), 32)) }

func (r *request) intOr(name string, byDefault int) int {
	if r.Fields[name] == "" {
		return byDefault
	}
	return r.int(name)
}

func (r *request) int64Or(name string, byDefault int64) int64 {
	if r.Fields[name] == "" {
		return byDefault
	}
	return r.int64(name)
}

func (r *request) isReply() bool { return r.Code == reqReply || r.Code == reqReplyCompact }

// number takes empty text for zero.
func (r *request) number(name, text string, bits int) int64 {
	n, err := strconv.ParseInt(cmp.Or(text, "0"), 10, bits)
	if err != nil && r.err == nil {
		r.err = errs.Invalid("%s is %.32q, which is no integer of %d bits", name, text, bits)
	}
	return n
}

func document[T any](r *request) (v T, err error) {
	if len(r.body) > maxDocument {
		return v, fmt.Errorf("%w: the request's body has %d bytes, and the limit is %d", errs.ErrTooLarge, len(r.body), maxDocument)
	}
	if json.Unmarshal(r.body, &v) != nil { // its error would quote the body
		return v, errs.Invalid("the body is not the JSON that request %d takes", r.Code)
	}
	return v, nil
}

func decimal[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

func tooMany(what string, limit int) error {
	return fmt.Errorf("%w: the limit is %d %s", errs.ErrTooLarge, limit, what)
}

func unlessMissing(err error) error {
	if errors.Is(err, errs.ErrNotFound) {
		return nil
	}
	return err
}

// codedError is an error that has its own response code.
type codedError struct {
	code int
	error
}

func (e codedError) Unwrap() error { return e.error }

func codeOf(err error) int {
	if e, ok := errors.AsType[codedError](err); ok {
		return e.code
	}
	for _, kind := range []error{errs.ErrFull, errs.ErrClosed, errs.ErrUnavailable, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, kind) {
			return codeUnavailable
		}
	}
	switch {
	case errors.Is(err, errs.ErrNotFound):
		return codeNoTopic
	case errors.Is(err, errs.ErrDenied):
		return codeNoPermission
	}
	return codeError
}
