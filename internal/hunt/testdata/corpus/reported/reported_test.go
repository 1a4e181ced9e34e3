//go:build corpus

// Four mechanisms from public reports of flakes, each with a sound twin that has the fix.
// This package gets copies of ../timing's operator_test.go and waits_test.go.
package timing

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// control adds a controller for the ConfigMaps that have a key. What step changes is merge-patched.
func control(name, key string, step func(cm *corev1.ConfigMap) (again time.Duration)) {
	controllers[name] = reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		cm := &corev1.ConfigMap{ObjectMeta: named(req.Name)}
		if !has(cached, cm) || cm.Data[key] == "" {
			return ctrl.Result{}, nil
		}
		before := cm.DeepCopy()
		result := ctrl.Result{RequeueAfter: step(cm)}
		patch := client.MergeFrom(before)
		if cm.Data["locks"] != "" {
			patch = client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
		}
		if slices.Equal(cm.Finalizers, before.Finalizers) && len(cm.Data) == len(before.Data) && cm.Data["observed"] == before.Data["observed"] {
			return result, nil
		}
		return result, cached.Patch(ctx, cm, patch) // rival: patches
	})
}

// firstSeen has the time at which something was first asked about, by name.
var firstSeen sync.Map

func age(name string) time.Duration {
	at, _ := firstSeen.LoadOrStore(name, time.Now())
	return time.Since(at.(time.Time))
}

var remote struct {
	sync.Mutex
	servers []string
}

func init() {
	control("phases", "phased", func(cm *corev1.ConfigMap) time.Duration {
		switch {
		case age(cm.Name) < 4*hope:
			return 4*hope - age(cm.Name)
		case cm.Data["started"] == "" || age(cm.Name+" started") < hope:
			cm.Data["started"] = "yes"
			return max(hope-age(cm.Name+" started"), time.Millisecond)
		}
		cm.Data["finished"] = "yes"
		return 0
	})
	for name, delay := range map[string]time.Duration{"example.com/quick": 0, "example.com/slow": hope} {
		control(name[len("example.com/"):], "guarded", func(cm *corev1.ConfigMap) time.Duration {
			if left := delay - age(cm.Name); left > 0 || cm.Data["by-"+name[12:]] != "" {
				return max(left, 0)
			}
			cm.Finalizers, cm.Data["by-"+name[12:]] = append(cm.Finalizers, name), "yes"
			return 0
		})
	}
	control("servers", "server", func(cm *corev1.ConfigMap) time.Duration {
		remote.Lock()
		defer remote.Unlock()
		if cm.Data["id"] != "" {
			return 0
		}
		if cm.Data["server"] == "anonymous" || !slices.Contains(remote.servers, cm.Name) {
			remote.servers = append(remote.servers, cm.Name)
		}
		cm.Data["id"] = "1"
		return hope
	})
	control("clock", "stamped", func(cm *corev1.ConfigMap) time.Duration {
		if cm.Data["at"] == "" {
			cm.Data["at"] = time.Now().Format(time.RFC3339)
		}
		return 0
	})
	control("generations", "wanted", func(cm *corev1.ConfigMap) time.Duration {
		cm.Data["ready"], cm.Data["observed"] = "yes", cm.Data["wanted"]
		return 0
	})
}

func start(t *testing.T, data map[string]string) (*WithT, *corev1.ConfigMap, func() map[string]string) {
	cm := &corev1.ConfigMap{ObjectMeta: named(strings.ToLower(t.Name())), Data: data}
	must(0, live.Create(ctx, cm))
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(20 * hope)
	g.SetDefaultEventuallyPollingInterval(poll)
	return g, cm, func() map[string]string {
		has(live, cm)
		return cm.Data
	}
}

func TestReportedPhaseIsMissed(t *testing.T) {
	g, _, data := start(t, map[string]string{"phased": "yes"})
	g.Eventually(data).Should(And(HaveKey("started"), Not(HaveKey("finished")))) // want: slow-test [] [patches]; missed-state
}

func TestReportedPhaseLeavesAMark(t *testing.T) {
	g, _, data := start(t, map[string]string{"phased": "yes"})
	g.Eventually(data).Should(HaveKey("started"))
}

func TestReportedFinalizerIsLost(t *testing.T) {
	g, cm, data := start(t, map[string]string{"guarded": "yes"})
	g.Eventually(data).Should(And(HaveKey("by-quick"), HaveKey("by-slow")))
	g.Expect(cm.Finalizers).To(HaveLen(2)) // want: slow-controller [ConfigMap] [patches]; lost-update | watch-lag [ConfigMap] [patches]; lost-update
}

func TestReportedFinalizersAreLocked(t *testing.T) {
	g, cm, data := start(t, map[string]string{"guarded": "yes", "locks": "yes"})
	g.Eventually(data).Should(And(HaveKey("by-quick"), HaveKey("by-slow")))
	g.Expect(cm.Finalizers).To(HaveLen(2))
}

func servers(g *WithT, cm *corev1.ConfigMap) []string {
	g.Eventually(func() map[string]string { has(cached, cm); return cm.Data }).Should(HaveKey("id"))
	remote.Lock()
	defer remote.Unlock()
	return slices.DeleteFunc(slices.Clone(remote.servers), func(name string) bool { return name != cm.Name })
}

func TestReportedCreateIsRepeated(t *testing.T) {
	g, cm, _ := start(t, map[string]string{"server": "anonymous"})
	g.Expect(servers(g, cm)).To(HaveLen(1)) // want: watch-lag [ConfigMap] [patches]; repeated-action
}

func TestReportedCreateGoesByName(t *testing.T) {
	g, cm, _ := start(t, map[string]string{"server": "named"})
	g.Expect(servers(g, cm)).To(HaveLen(1))
}

func secondGeneration(t *testing.T) (*WithT, func() map[string]string) {
	g, cm, data := start(t, map[string]string{"wanted": "1"})
	g.Eventually(data).Should(HaveKey("ready"))
	must(0, live.Patch(ctx, cm, client.RawPatch("application/merge-patch+json", []byte(`{"data":{"wanted":"2"}}`))))
	time.Sleep(hope)
	return g, data
}

func TestReportedStatusIsOld(t *testing.T) {
	g, data := secondGeneration(t)
	g.Eventually(data).Should(HaveKey("ready"))
	g.Expect(data()).To(HaveKeyWithValue("observed", "2")) // want: slow-controller [ConfigMap] [patches]; early-assertion | watch-lag [ConfigMap] [patches]; early-assertion
}

func TestReportedStatusIsAwaited(t *testing.T) {
	g, data := secondGeneration(t)
	g.Eventually(data).Should(HaveKeyWithValue("observed", "2"))
}

// The stamp has whole seconds, so up to a second of the tolerance is gone from the start. This
// begins as a second does, and is for a chase: a hunt leaves it out.
func TestStampIsFresh(t *testing.T) {
	if !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.Contains(arg, t.Name()) }) {
		t.Skip()
	}
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + 10*time.Millisecond)))
	g, _, data := start(t, map[string]string{"stamped": "yes"})
	g.Eventually(data).Should(HaveKey("at"))
	g.Expect(time.Parse(time.RFC3339, data()["at"])).To(BeTemporally("~", time.Now(), time.Second)) // chased
}
