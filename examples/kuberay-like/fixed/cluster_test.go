package fixed

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest/komega"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
	"github.com/flakekit/flakekit/testkit"
)

func fetch(obj client.Object) func() (client.Object, error) {
	return testkit.Fetch(ctx, env.Client, obj)
}

// awaitPods returns a cluster's Pods, or those of one group, once there are n.
func awaitPods(n int, cluster string, group ...string) []corev1.Pod {
	GinkgoHelper()
	list := &corev1.PodList{}
	Eventually(komega.ObjectList(list, fixture.PodsOf(namespace, cluster, group...)...)).Should(testkit.HaveItems(n))
	return list.Items
}

// startPods does the kubelet's part, for a head and three workers.
func startPods(cluster string) {
	GinkgoHelper()
	for _, pod := range awaitPods(4, cluster) {
		Expect(testkit.MarkPodReady(ctx, env.Client, &pod)).To(Succeed())
	}
}

var _ = Describe("a cluster", func() {
	var cluster *v1alpha1.ComputeCluster
	workers := func(n int) []corev1.Pod {
		GinkgoHelper()
		return awaitPods(n, cluster.Name, fixture.Group)
	}

	BeforeEach(func() {
		cluster = fixture.Cluster(namespace)
		Expect(testkit.Create(ctx, env.Client, cluster)).To(Succeed())
		startPods(cluster.Name)
		Eventually(fetch(cluster)).Should(testkit.HaveCondition(v1alpha1.Ready, "True"))
	})

	It("has a head and its workers", func() {
		Expect(awaitPods(1, cluster.Name, v1alpha1.HeadGroup)).To(HaveEach(testkit.BeOwnedBy(cluster)))
		Expect(fetch(cluster)()).To(HaveField("Status.ReadyWorkers", BeEquivalentTo(3)))
	})

	It("replaces a lost worker, then scales down", func() {
		Expect(testkit.DeleteAndWait(ctx, env.Client, &workers(3)[0])).To(Succeed())
		workers(3)

		Expect(testkit.Update(ctx, env.Client, cluster, func() error {
			cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](2)
			return nil
		})).To(Succeed())
		workers(2)
	})

	It("deletes the worker that is named", func() {
		before := workers(3)

		Expect(testkit.Update(ctx, env.Client, cluster, func() error {
			cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](2)
			cluster.Spec.WorkerGroups[0].WorkersToDelete = []string{before[0].Name}
			return nil
		})).To(Succeed())
		Eventually(fetch(cluster)).Should(testkit.HaveObservedGeneration())
		Expect(workers(2)).To(ConsistOf(HaveField("Name", before[1].Name), HaveField("Name", before[2].Name)))
	})

	It("stays between its minimum and maximum", func() {
		for _, step := range []struct{ asked, got int32 }{{9, 4}, {0, 1}} {
			Expect(testkit.Update(ctx, env.Client, cluster, func() error {
				cluster.Spec.WorkerGroups[0].Replicas = ptr.To(step.asked)
				return nil
			})).To(Succeed())
			workers(int(step.got))
		}
	})
})
