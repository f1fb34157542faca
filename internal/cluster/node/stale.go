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

func (n *Node) serveStale(w http.ResponseWriter, r *http.Request) {
	if err := n.replica().Err(); err != nil { // the lock may be held by one who waits for the disk
		server.Refuse(w, r, err)
		return
	}
	v, err := n.borrowView()
	if err != nil {
		server.Refuse(w, r, n.withCondition(err))
		return
	}
	defer n.returnView(v)
	v.api.ServeHTTP(w, r)
}

func (n *Node) borrowView() (*view, error) {
	n.viewMu.Lock()
	defer n.viewMu.Unlock()
	if n.life.Err() != nil || n.replica().Err() != nil {
		return nil, fmt.Errorf("%w: the node's store is closed", errs.ErrUnavailable)
	}
	if v := n.latest; v == nil || v.applied != n.replica().Applied() && !time.Now().Before(v.fresh) {
		v, err := n.openView()
		if err != nil {
			return nil, err
		}
		n.retire(n.latest)
		n.latest = v
	}
	n.latest.users++
	return n.latest, nil
}

func (n *Node) openView() (*view, error) {
	began, v := time.Now(), &view{applied: n.replica().Applied()}
	store, err := n.replica().View()
	if err != nil {
		return nil, err
	}
	v.engine, err = engine.View(store, n.cfg.Engine)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	v.api = server.New(clusterEngine{v.engine, n}, server.Config{Pulse: n.cfg.Pulse, Sessionless: true, Budget: n.budget})
	v.fresh = time.Now().Add(10 * time.Since(began))
	n.open = append(n.open, v)
	v.expiry = time.AfterFunc(viewTime, func() {
		n.viewMu.Lock()
		defer n.viewMu.Unlock()
		n.retire(v)
	})
	return v, nil
}

func (n *Node) returnView(v *view) {
	n.viewMu.Lock()
	defer n.viewMu.Unlock()
	v.users--
	if v != n.latest {
		n.retire(v)
	}
}

// retire gives a view, which may be nil, no more requests, and closes it once it has none.
func (n *Node) retire(v *view) {
	if n.latest == v {
		n.latest = nil
	}
	if i := slices.Index(n.open, v); i >= 0 && v.users == 0 {
		n.open = slices.Delete(n.open, i, i+1)
		v.expiry.Stop()
		_ = v.engine.Close() // it has nothing to store
	}
}

// closeViews closes all views, also those in use. The caller has seen to it that no more are opened.
func (n *Node) closeViews() {
	n.viewMu.Lock()
	defer n.viewMu.Unlock()
	for len(n.open) > 0 {
		n.open[0].users = 0
		n.retire(n.open[0])
	}
}
