package node

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/server"
)

// A stale answer comes from an engine that looks at a snapshot of the node's copy. Opening one reads all metadata, so
// requests share it: for as long as the copy stays the same, up to viewTime, or else for ten times what it took to open.
const viewTime = time.Second

type views struct {
	viewMu sync.Mutex
	latest *view // nil if there is none
	open   []*view
}

type view struct {
	engine  *engine.Engine
	api     http.Handler
	applied uint64
	fresh   time.Time // until when it serves although the copy has moved on
	expiry  *time.Timer
	users   int
}

func (m *member) serveView(w http.ResponseWriter, r *http.Request) {
	if err := m.replica().Err(); err != nil { // the lock may be held by one who waits for the disk
		server.Refuse(w, r, err)
		return
	}
	v, err := m.borrowView()
	if err != nil {
		server.Refuse(w, r, m.shard.withCondition(err))
		return
	}
	defer m.returnView(v)
	v.api.ServeHTTP(w, r)
}

func (m *member) borrowView() (*view, error) {
	m.viewMu.Lock()
	defer m.viewMu.Unlock()
	if m.life.Err() != nil || m.replica().Err() != nil {
		return nil, fmt.Errorf("%w: the node's store is closed", errs.ErrUnavailable)
	}
	if v := m.latest; v == nil || v.applied != m.replica().Applied() && !time.Now().Before(v.fresh) {
		v, err := m.openView()
		if err != nil {
			return nil, err
		}
		m.retire(m.latest)
		m.latest = v
	}
	m.latest.users++
	return m.latest, nil
}

func (m *member) openView() (*view, error) {
	began, v := time.Now(), &view{applied: m.replica().Applied()}
	store, err := m.replica().View()
	if err != nil {
		return nil, err
	}
	v.engine, err = engine.View(store, m.engineConfig())
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	v.api = m.newServer(clusterEngine{Host: m.newHost(v.engine, true), member: m}, server.Config{Sessionless: true})
	v.fresh = time.Now().Add(10 * time.Since(began))
	m.open = append(m.open, v)
	v.expiry = time.AfterFunc(viewTime, func() {
		m.viewMu.Lock()
		defer m.viewMu.Unlock()
		m.retire(v)
	})
	return v, nil
}

func (m *member) returnView(v *view) {
	m.viewMu.Lock()
	defer m.viewMu.Unlock()
	v.users--
	if v != m.latest {
		m.retire(v)
	}
}

// retire gives a view, which may be nil, no more requests, and closes it once it has none.
func (m *member) retire(v *view) {
	if m.latest == v {
		m.latest = nil
	}
	if i := slices.Index(m.open, v); i >= 0 && v.users == 0 {
		m.open = slices.Delete(m.open, i, i+1)
		v.expiry.Stop()
		_ = v.engine.Close() // it has nothing to store
	}
}

// closeViews closes all views, also those in use. The caller has seen to it that no more are opened.
func (m *member) closeViews() {
	m.viewMu.Lock()
	defer m.viewMu.Unlock()
	for len(m.open) > 0 {
		m.open[0].users = 0
		m.retire(m.open[0])
	}
}
