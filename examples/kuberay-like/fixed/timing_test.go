package fixed

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
	"github.com/flakekit/flakekit/testkit"
)

var _ = Describe("a new cluster", func() {
	var cluster *v1alpha1.ComputeCluster
	BeforeEach(func() { cluster = fixture.Cluster(namespace) })

	It("ignores a status that its creator sets", func() {
		cluster.Status.DesiredWorkers = 9
		Expect(testkit.Create(ctx, env.Client, cluster)).To(Succeed())

		// The server's answer is the one view that no controller can get ahead of.
		Expect(cluster.Status.DesiredWorkers).To(BeZero())
	})

	It("counts the workers that it wants", func() {
		Expect(testkit.Create(ctx, env.Client, cluster)).To(Succeed())
		Eventually(fetch(cluster)).Should(And(testkit.HaveObservedGeneration(), HaveField("Status.DesiredWorkers", BeEquivalentTo(3))))
	})

	It("labels its head", func() {
		Expect(testkit.Create(ctx, env.Client, cluster)).To(Succeed())
		head, cached := awaitPods(1, cluster.Name, v1alpha1.HeadGroup)[0], env.Manager.GetClient()

		Expect(testkit.WaitForCache(ctx, cached, &head)).To(Succeed())
		var heads corev1.PodList
		Expect(cached.List(ctx, &heads, fixture.PodsOf(namespace, cluster.Name, v1alpha1.HeadGroup)...)).To(Succeed())
		Expect(heads.Items).To(HaveLen(1))
	})
})
