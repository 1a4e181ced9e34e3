//go:build corpus

package timing

import (
	"os"
	"sync"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var fake, prepared []string

// In its usual place, this one fails every time.
func TestOrderFillsTheFake(*testing.T) { fake = append(fake, "a server") } // change: TestOrderNeedsAnEmptyFake

func TestOrderPrepares(*testing.T) { prepared = []string{"a value"} }

func TestOrderNeedsAnEmptyFake(t *testing.T) {
	if len(fake) > 0 { // the fake is read
		t.Fatal(fake) // cause: test-order test
	}
}

func TestOrderBuildsOnAnother(t *testing.T) {
	if prepared == nil {
		t.Fatal("nothing is prepared")
	}
}

func TestOrderGinkgo(t *testing.T) { ginkgo.RunSpecs(t, "order") }

var _ = ginkgo.Describe("specs", func() {
	ginkgo.It("count objects", func() {
		var list corev1.SecretList
		if len(must(&list, live.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{"counted"})).Items) > 0 {
			ginkgo.Fail("there is one") // cause: test-order test
		}
	})
	ginkgo.Context("in order", ginkgo.Ordered, func() {
		var steps int
		ginkgo.It("begin", func() { steps++ })
		ginkgo.It("go on", func() {
			if steps != 1 {
				ginkgo.Fail("out of order")
			}
		})
	})
	ginkgo.It("leave an object", func() {
		left := secret("left")
		left.Labels = map[string]string{"counted": "yes"}
		must(0, live.Create(ctx, left)) // change: specs count objects
	})
})

// Only the first run of all is unlucky: its controller is done only once the test has ended.
func TestByItself(t *testing.T) {
	cm := ask("by-itself", "gated")
	open := sync.OnceFunc(func() { close(gate) })
	defer finish(t, cm)
	defer open()
	if os.Mkdir("unlucky", 0o700) != nil {
		open()
	}
	time.Sleep(2 * hope) // the controller is done
	if result(cm) == "" {
		t.Fatal("no result") // cause: early-assertion test // change: TestByItself
	}
}
