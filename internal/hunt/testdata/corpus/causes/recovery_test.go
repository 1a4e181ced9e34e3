//go:build corpus

// Controllers that don't recover from a failed write, and their twins that do.
package timing

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// save is a generic helper, which no finding should name.
func save(ctx context.Context, obj client.Object) error { return cached.Update(ctx, obj) }

func report(cm *corev1.ConfigMap) *corev1.ConfigMap {
	cm.Data["result"] = "done"
	return cm
}

func init() {
	onKey("swallows", func(ctx context.Context, cm *corev1.ConfigMap) error {
		if cm.Data["result"] != "" {
			return nil
		}
		err := client.IgnoreAlreadyExists(cached.Create(ctx, secret(cm.Name))) // change: TestRecoverSwallowed/flaky
		if err != nil && cm.Data["swallows"] == "sound" {
			return err
		}
		return save(ctx, report(cm))
	})
	onKey("duplicates", func(ctx context.Context, cm *corev1.ConfigMap) error {
		if !has(live, cm) || cm.Data["result"] != "" {
			return nil
		}
		child := secret(cm.Name)
		child.Labels = map[string]string{"of": cm.Name}
		if cm.Data["duplicates"] == "flaky" {
			child.Name, child.GenerateName = "", "child-"
		}
		if err := live.Create(ctx, child); client.IgnoreAlreadyExists(err) != nil { // change: TestRecoverDuplicated/flaky
			return err
		}
		return save(ctx, report(cm)) // change: TestRecoverDuplicated/flaky
	})
	onKey("once", func(ctx context.Context, cm *corev1.ConfigMap) error {
		if cm.Data["result"] != "" {
			return nil
		}
		err := live.Create(ctx, secret(cm.Name)) // change: TestRecoverNeverReported/flaky
		if apierrors.IsAlreadyExists(err) && cm.Data["once"] == "flaky" {
			return nil
		} else if client.IgnoreAlreadyExists(err) != nil {
			return err
		}
		return save(ctx, report(cm)) // change: TestRecoverNeverReported/flaky
	})
	// It tries again only after a minute, far beyond its test's timeout.
	controllers["patient"] = reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		cm := &corev1.ConfigMap{ObjectMeta: named(req.Name)}
		if has(cached, cm) && cm.Data["patient"] != "" && cm.Data["result"] == "" && save(ctx, report(cm)) != nil {
			return ctrl.Result{RequeueAfter: time.Minute}, nil
		}
		return ctrl.Result{}, nil
	})
}

func twins(t *testing.T, key string, check func(*testing.T, *corev1.ConfigMap)) {
	for _, twin := range []string{"flaky", "sound"} {
		t.Run(twin, func(t *testing.T) {
			cm := withKey(strings.ToLower(strings.ReplaceAll(t.Name(), "/", "-")), key, twin)
			must(0, live.Create(ctx, cm))
			check(t, cm)
		})
	}
}

func TestRecoverSwallowed(t *testing.T) {
	twins(t, "swallows", func(t *testing.T, cm *corev1.ConfigMap) {
		finish(t, cm)
		if !has(live, secret(cm.Name)) {
			t.Fatal("no Secret") // cause: dropped-error operator
		}
	})
}

func TestRecoverDuplicated(t *testing.T) {
	twins(t, "duplicates", func(t *testing.T, cm *corev1.ConfigMap) {
		finish(t, cm)
		var list corev1.SecretList
		if n := len(must(&list, live.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{"of": cm.Name})).Items); n != 1 {
			t.Fatal(n, "children") // cause: repeated-action operator
		}
	})
}

func TestRecoverNeverReported(t *testing.T) {
	twins(t, "once", func(t *testing.T, cm *corev1.ConfigMap) {
		for start := time.Now(); result(cm) == ""; time.Sleep(poll) {
			if time.Since(start) > 8*hope {
				t.Fatal("no result") // cause: dropped-error operator
			}
		}
	})
}

func TestRecoverSlowly(t *testing.T) {
	cm := withKey("patient", "patient", "yes")
	must(0, live.Create(ctx, cm))
	finish(t, cm)
}
