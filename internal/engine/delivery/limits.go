package delivery

import (
	"maps"
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/pocketmq/mq/internal/format/record"
)

// Limits is the rate and concurrency limits of a consumer group, which its subscriptions share. It is not stored. It remembers
// a tenant only while that has a lease, or is not yet due for another. The zero value limits nothing.
type Limits struct {
	rate, tenantRate rate
	concurrency      int

	next    int64    // when the group may have its next delivery
	waiting []*State // those that the rate has refused, in turn

	tenants  map[string]*tenant
	refusals uint64                 // see class.refusedAt
	paced    *btree.BTreeG[*tenant] // by due
	freed    bool
}

// tenant is what counts against one tenant's limits.
type tenant struct {
	name      string
	leases    int
	next      int64 // when it may have its next delivery; zero unless it is in Limits.paced
	due       int64 // when to look at it again; likewise
	throttled []*class
	// The subscription that has had its last delivery, and the one for which its next is kept until due, if any.
	last, reserved *State
}

// rate is the time between two deliveries, or zero for no limit.
type rate int64

// burst is how far deliveries may catch up after a pause. It makes up for timers that are late.
const burst = int64(10 * time.Millisecond)

func rateOf(perSecond float64) rate {
	if perSecond <= 0 {
		return 0
	}
	return rate(float64(time.Second) / perSecond)
}

// after returns when the delivery after one may be, given when that one was allowed.
func (r rate) after(allowed, now int64) int64 {
	return max(allowed, now-max(burst-int64(r), 0)) + int64(r)
}

// Configure sets the limits. Call SetPolicy on the group's subscriptions next.
func (l *Limits) Configure(perSecond, perTenant float64, concurrency int) {
	if r := rateOf(perSecond); r != l.rate {
		l.rate, l.next, l.waiting = r, 0, nil
	}
	if r := rateOf(perTenant); r != l.tenantRate || concurrency != l.concurrency {
		l.tenantRate, l.concurrency = r, concurrency
		l.paced = nil
		for _, name := range slices.Sorted(maps.Keys(l.tenants)) {
			t := l.tenants[name]
			t.next, t.due, t.reserved = 0, 0, nil
			l.free(t)
		}
	}
}

func (l *Limits) perTenant() bool { return l.tenantRate > 0 || l.concurrency > 0 }

// TakeFreed reports whether a tenant has come off its limit since the last call. Any of the subscriptions may then have work.
func (l *Limits) TakeFreed() bool {
	freed := l.freed
	l.freed = false
	return freed
}

// turnOf returns when a subscription may have its next delivery. Each that has waited longer gets a moment to use it first.
func (l *Limits) turnOf(s *State) (at int64, waits bool) {
	i := slices.Index(l.waiting, s)
	waits = i >= 0
	if !waits {
		i = len(l.waiting)
	}
	return l.next + int64(i)*min(int64(l.rate)/2, burst), waits
}

// admits reports whether the group's rate lets a subscription deliver now. If not, it notes that the subscription waits.
func (l *Limits) admits(s *State) bool {
	if l.rate == 0 {
		return true
	}
	at, waits := l.turnOf(s)
	if at > s.now() && !waits && (s.hasWork() || s.HasUnclaimed()) {
		l.waiting = append(l.waiting, s)
	}
	return at <= s.now()
}

// refusedUntil returns the end of a subscription's wait for the group's rate, or Never if it has none.
func (l *Limits) refusedUntil(s *State) int64 {
	if len(l.waiting) > 0 {
		if at, waits := l.turnOf(s); waits && at > s.now() {
			return at
		}
	}
	return Never
}

// RateLimited reports whether messages wait for the group's rate.
func (s *State) RateLimited() bool { return s.limits.refusedUntil(s) != Never && s.hasWork() }

func (l *Limits) isAtLimit(t *tenant, s *State) bool {
	return t != nil && (l.concurrency > 0 && t.leases >= l.concurrency || t.next != 0 && t.next > s.now() || t.reserved != nil && t.reserved != s)
}

// allows reports whether the limits let a subscription lease a message now.
func (l *Limits) allows(p record.Payload, s *State) bool {
	return l.admits(s) && (!l.perTenant() || !l.isAtLimit(l.tenants[string(p.Field(record.Tenant))], s))
}

// throttle reports whether a class's tenant is at a limit. It then brings the class back when that ends.
func (l *Limits) throttle(c *class, s *State) bool {
	t := l.tenants[c.tenant()]
	if !l.isAtLimit(t, s) {
		return false
	}
	t.throttled = append(t.throttled, c)
	if c.refusedAt == 0 {
		l.refusals++
		c.refusedAt = l.refusals
	}
	if t.next > s.now() {
		l.schedule(t, t.next)
	}
	return true
}

// spend counts a new lease.
func (l *Limits) spend(e *entry, p record.Payload, s *State) {
	if l.rate > 0 {
		l.next = l.rate.after(l.next, s.now())
		if i := slices.Index(l.waiting, s); i >= 0 { // Those before it have missed their turn.
			l.waiting = l.waiting[i+1:]
		} else {
			l.waiting = nil
		}
	}
	if !l.perTenant() {
		return
	}
	l.hold(e, p)
	t, wasReserved := e.tenant, e.tenant.reserved != nil
	t.last, t.reserved = s, nil
	if l.tenantRate > 0 {
		l.pace(t, l.tenantRate.after(t.next, s.now()))
	}
	if wasReserved && !l.isAtLimit(t, s) {
		l.free(t)
	}
}

// reserve precedes free. If the tenant has been refused in other topics than that of its last delivery, it keeps the next for the
// one that has waited the longest, for a moment. Otherwise the consumer that ends a lease would always get there first.
func (l *Limits) reserve(t *tenant) {
	var first *class
	for _, c := range t.throttled {
		if c.state != t.last && (first == nil || c.refusedAt < first.refusedAt) && c.state.host.HasReceiver() {
			first = c
		}
	}
	if first != nil && t.reserved == nil && t.last != nil && !l.isAtLimit(t, first.state) {
		t.reserved = first.state
		l.schedule(t, first.state.now()+burst)
	}
}

// hold counts a lease against its tenant's concurrency.
func (l *Limits) hold(e *entry, p record.Payload) {
	name := p.Field(record.Tenant)
	t := l.tenants[string(name)]
	if t == nil {
		if l.tenants == nil {
			l.tenants = map[string]*tenant{}
		}
		t = &tenant{name: string(name)}
		l.tenants[t.name] = t
	}
	t.leases++
	e.tenant = t
}

// refund takes back what a lease that makes no delivery has spent of the rates.
func (l *Limits) refund(e *entry) {
	l.next -= int64(l.rate)
	if t := e.tenant; t != nil && t.next != 0 {
		l.pace(t, t.next-int64(l.tenantRate))
	}
}

// pace sets when a tenant may have its next delivery. It is remembered until it has saved up for a burst again.
func (l *Limits) pace(t *tenant, next int64) {
	t.next = next
	if len(t.throttled) == 0 {
		next += burst
	}
	l.schedule(t, next)
}

func (l *Limits) schedule(t *tenant, due int64) {
	if l.paced == nil {
		l.paced = btree.NewG(16, func(a, b *tenant) bool { return a.due < b.due || a.due == b.due && a.name < b.name })
	}
	l.paced.Delete(t)
	t.due = due
	l.paced.ReplaceOrInsert(t)
}

// expire frees some of the tenants whose time has come.
func (l *Limits) expire(s *State) {
	for n := 0; n < scanStep && l.nextExpiry() != Never && l.nextExpiry() <= s.now(); n++ {
		t, _ := l.paced.DeleteMin()
		t.reserved = nil
		if t.next+burst <= s.now() {
			t.next, t.due = 0, 0
		} else {
			l.schedule(t, t.next+burst)
		}
		l.reserve(t)
		l.free(t)
	}
}

// end follows the end of a lease that counts against a tenant.
func (l *Limits) end(e *entry) {
	t := e.tenant
	e.tenant = nil
	t.leases--
	l.reserve(t)
	l.free(t)
}

// forget precedes the erasing of a subscription's state.
func (l *Limits) forget(s *State) {
	l.waiting = slices.DeleteFunc(l.waiting, func(other *State) bool { return other == s })
	if len(l.tenants) == 0 {
		return
	}
	for _, c := range s.byTerm {
		if t := l.tenants[c.tenant()]; c.standing == throttled {
			t.throttled = slices.DeleteFunc(t.throttled, func(other *class) bool { return other == c })
		}
	}
	for _, lease := range s.Leases() {
		if e := s.active[lease.Ref]; e.tenant != nil {
			l.end(e)
		}
	}
}

// countLeases makes the leases count against their tenants that began in an earlier run, or before there was a limit.
func (s *State) countLeases() {
	if s.limits.concurrency == 0 {
		return
	}
	for _, lease := range s.Leases() {
		if e := s.active[lease.Ref]; e.tenant == nil {
			m, _ := s.message(e.ref)
			s.limits.hold(e, m.Payload)
		}
	}
}

// free brings a tenant's classes back, and forgets it if nothing counts against it.
func (l *Limits) free(t *tenant) {
	for _, c := range t.throttled {
		c.state.unthrottle(c)
		l.freed = true
	}
	t.throttled = nil
	if t.leases == 0 && t.due == 0 {
		delete(l.tenants, t.name)
	}
}

// nextExpiry returns when expire next has work, or Never.
func (l *Limits) nextExpiry() int64 {
	if l.paced != nil {
		if t, ok := l.paced.Min(); ok {
			return t.due
		}
	}
	return Never
}
