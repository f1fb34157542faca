package generate

import (
	"fmt"
	"testing"
)

func TestTheRelayIsUpToDate(t *testing.T) {
	relay := newTarget(t, "engine/relay", "r *Relay")
	for _, c := range append(callsOf(t, "backend.go"), callsOf(t, "shard.go", "Sharing", "Recording")...) {
		if !relay.has(c.name) {
			addRelayMethod(relay, c)
		}
	}
	relay.check(t)
}

// addRelayMethod adds a method that repeats the call on the next engine, if the present one has stopped.
func addRelayMethod(relay *target, c call) {
	args, caller := []string{"ctx"}, "caller{}"
	for _, p := range c.params {
		args = append(args, p.name)
		if p.typ == "backend.ConsumerID" {
			caller = "caller{consumer: " + p.name + "}"
		}
	}
	invocation := fmt.Sprintf("e.%s(%s)", c.name, list(args))
	var body string
	switch len(c.results) {
	case 1:
		body = fmt.Sprintf("return r.do(ctx, %s, func(e *engine.Engine) error { return %s })", caller, invocation)
	case 2:
		body = fmt.Sprintf("return get(ctx, r, %s, func(e *engine.Engine) (%s) { return %s })", caller, list(c.results), invocation)
	default:
		c.results = []string{"first " + c.results[0], "second " + c.results[1], "err error"}
		const form = "err = r.do(ctx, %s, func(e *engine.Engine) error {\nfirst, second, err = %s\nreturn err\n})\nreturn first, second, err"
		body = fmt.Sprintf(form, caller, invocation)
	}
	relay.add(c.signature(), body)
}
