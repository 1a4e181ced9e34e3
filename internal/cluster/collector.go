package cluster

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"
)

// The garbage collector looks for new kinds only every 30 s. So it has a process of its own, which is started again when
// the CRDs have changed.

const crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

type crd struct {
	Metadata metadata
	Status   struct{ Conditions []condition }
}

// served holds the generation of each CRD that is established, by its UID.
type served struct {
	mu          sync.Mutex
	generations map[string]int64
}

func (s *served) note(c crd, gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.generations, c.Metadata.UID)
	if !gone && isTrue(c.Status.Conditions, "Established") {
		s.generations[c.Metadata.UID] = c.Metadata.Generation
	}
}

func (s *served) now() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.generations)
}

func (c *Cluster) startCollector(ctx context.Context) error {
	var list struct{ Items []crd }
	if err := c.api.send(ctx, http.MethodGet, crds, nil, &list); err != nil {
		return err
	}
	kinds, changes := &served{generations: map[string]int64{}}, make(chan struct{}, 1)
	for _, item := range list.Items {
		kinds.note(item, false)
	}
	known := kinds.now()
	c.work(func() {
		follow(c.ctx, c.api, crds, "", func(item crd, gone bool) {
			kinds.note(item, gone)
			signal(changes)
		})
	})
	c.work(func() {
		for c.ctx.Err() == nil {
			collecting, stop := context.WithCancel(c.ctx)
			ended := make(chan struct{})
			go func() {
				defer close(ended)
				c.manage(collecting, collectorRoute, sets[GarbageCollector].names)
			}()
			known = awaitOther(c.ctx, known, kinds, changes)
			stop()
			<-ended
		}
	})
	return c.awaitCollection(ctx)
}

// calm lets a suite install all its CRDs, and discovery learn of the last.
const calm = 200 * time.Millisecond

// awaitOther returns the CRDs once they differ from some, and have stopped changing.
func awaitOther(ctx context.Context, known map[string]int64, kinds *served, changes <-chan struct{}) map[string]int64 {
	var settled <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return known
		case <-changes:
			settled = time.After(calm)
		case <-settled:
			if now := kinds.now(); !maps.Equal(now, known) {
				return now
			}
		}
	}
}

// awaitCollection returns once an object whose owner doesn't exist has been collected.
func (c *Cluster) awaitCollection(ctx context.Context) error {
	garbage := lease{Metadata: metadata{GenerateName: "flakekit-garbage-", OwnerReferences: []owner{
		{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Name: "flakekit-nothing", UID: "00000000-0000-0000-0000-000000000000"},
	}}}
	if err := c.api.send(ctx, http.MethodPost, leases, garbage, &garbage); err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) {
		err := c.api.send(ctx, http.MethodGet, leases+"/"+garbage.Metadata.Name, nil, nil)
		if hasCode(err, http.StatusNotFound) {
			return true, nil
		}
		return false, err
	})
}
