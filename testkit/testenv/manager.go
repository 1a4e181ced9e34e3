package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func (e *Env) startManager(ctx context.Context, cfg *rest.Config, opts Options, onStop func(func() error)) error {
	o, hooks := opts.Manager, &e.Environment.WebhookInstallOptions
	o.Scheme = cmp.Or(o.Scheme, e.Environment.Scheme)
	o.Metrics.BindAddress = cmp.Or(o.Metrics.BindAddress, "0")
	// Controller names are unique in a process, which would forbid a second Start.
	o.Controller.SkipNameValidation = cmp.Or(o.Controller.SkipNameValidation, ptr.To(true))
	// Warming up is the one step at whose end a controller's watches are known to be synced.
	o.Controller.EnableWarmup = cmp.Or(o.Controller.EnableWarmup, ptr.To(true))
	o.GracefulShutdownTimeout = cmp.Or(o.GracefulShutdownTimeout, ptr.To(e.timeout/2))
	o.Controller.CacheSyncTimeout = cmp.Or(o.Controller.CacheSyncTimeout, 2*e.timeout)
	if o.WebhookServer == nil {
		o.WebhookServer = webhook.NewServer(webhook.Options{Host: hooks.LocalServingHost, Port: hooks.LocalServingPort, CertDir: hooks.LocalServingCertDir})
	}
	mgr, err := manager.New(cfg, o)
	if err != nil {
		return fmt.Errorf("making the manager: %w", err)
	}
	noting := &notingManager{Manager: mgr}
	if err := opts.Setup(noting); err != nil {
		return fmt.Errorf("Setup: %w", err)
	}
	e.Manager = mgr

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	starting, abort := context.WithTimeout(ctx, e.timeout)
	defer abort()
	done := make(chan error, 1)
	go func() {
		done <- mgr.Start(running)
		abort()
	}()
	onStop(func() error {
		stop()
		select {
		case err := <-done:
			if err != nil {
				return fmt.Errorf("testenv: the manager failed: %w", err)
			}
			return nil
		case <-time.After(max(e.timeout, 2**o.GracefulShutdownTimeout)):
			// A manager whose caches never synced ignores its context.
			return errors.New("testenv: the manager didn't stop")
		}
	})

	for _, ready := range append(noting.warm(), mgr.Elected()) {
		select {
		case <-ready:
		case <-starting.Done():
			return errors.New("the manager didn't start, or a controller's caches didn't sync: is a CRD missing?")
		}
	}
	if !mgr.GetCache().WaitForCacheSync(starting) {
		return errors.New("the manager's caches didn't sync: is a CRD missing?")
	}
	if o.WebhookServer.WebhookMux() == nil { // Nothing was registered, so it isn't started.
		return nil
	}
	var last error
	err = wait.PollUntilContextCancel(starting, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		last = o.WebhookServer.StartedChecker()(nil)
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("the webhook server doesn't answer: %w", cmp.Or(last, err))
	}
	return e.awaitAdmission(starting)
}

// notingManager learns when each controller has warmed up, which the manager
// itself doesn't wait for.
type notingManager struct {
	manager.Manager
	mu     sync.Mutex
	warmed []<-chan struct{}
}

type controller interface {
	manager.Runnable
	manager.LeaderElectionRunnable
	Warmup(context.Context) error
}

func (m *notingManager) Add(r manager.Runnable) error {
	if c, ok := r.(controller); ok {
		noted := notedController{c, make(chan struct{})}
		m.mu.Lock()
		m.warmed, r = append(m.warmed, noted.warmed), noted
		m.mu.Unlock()
	}
	return m.Manager.Add(r)
}

func (m *notingManager) warm() []<-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.warmed)
}

type notedController struct {
	controller
	warmed chan struct{}
}

func (c notedController) Warmup(ctx context.Context) error {
	err := c.controller.Warmup(ctx)
	if err == nil {
		close(c.warmed)
	}
	return err
}
