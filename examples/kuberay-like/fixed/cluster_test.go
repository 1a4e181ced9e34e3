package fixed

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
	"github.com/flakekit/flakekit/testkit"
)

var _ = Describe("a cluster", func() {
	var cluster *v1alpha1.ComputeCluster
	workers := pods("sample", fixture.Group)
	waitUntilReady := func() {
		GinkgoHelper()
		Eventually(func() (bool, error) {
			err := getResourceFunc(cluster)()
			return meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.Ready), err
		}).Should(BeTrue())
	}

	BeforeEach(func() {
		cluster = fixture.Cluster(namespace)
		Expect(k8sClient.Create(ctx, cluster)).To(Succeed())
		startPods(cluster.Name)
		waitUntilReady()
	})

	It("has a head and its workers", func() {
		Expect(pods(cluster.Name, v1alpha1.HeadGroup)()).To(HaveLen(1))
		Expect(cluster.Status.ReadyWorkers).To(BeEquivalentTo(3))
	})

	It("replaces a lost worker, then scales down", func() {
		before, err := workers()
		Expect(err).NotTo(HaveOccurred())
		Expect(k8sClient.Delete(ctx, &before[0])).To(Succeed())
		Eventually(workers).Should(HaveLen(3))

		Expect(testkit.Update(ctx, k8sClient, cluster, func() error {
			cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](2)
			return nil
		})).To(Succeed())
		Eventually(workers).Should(HaveLen(2))
	})

	It("deletes the worker that is named", func() {
		before, err := workers()
		Expect(err).NotTo(HaveOccurred())

		Expect(testkit.Update(ctx, k8sClient, cluster, func() error {
			cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](2)
			cluster.Spec.WorkerGroups[0].WorkersToDelete = []string{before[0].Name}
			return nil
		})).To(Succeed())
		Eventually(workers).Should(ConsistOf(HaveField("Name", before[1].Name), HaveField("Name", before[2].Name)))
	})

	It("stays between its minimum and maximum", func() {
		Expect(testkit.Update(ctx, k8sClient, cluster, func() error {
			cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](9)
			return nil
		})).To(Succeed())
		Eventually(workers).Should(HaveLen(4))

		Expect(testkit.Update(ctx, k8sClient, cluster, func() error {
			cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](0)
			return nil
		})).To(Succeed())
		Eventually(workers).Should(HaveLen(1))
	})
})
