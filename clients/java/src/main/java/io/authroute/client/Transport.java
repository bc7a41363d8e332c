package io.authroute.client;

import io.grpc.ChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.channel.EventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.MultiThreadIoEventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.epoll.Epoll;
import io.grpc.netty.shaded.io.netty.channel.epoll.EpollDomainSocketChannel;
import io.grpc.netty.shaded.io.netty.channel.epoll.EpollIoHandler;
import io.grpc.netty.shaded.io.netty.channel.unix.DomainSocketAddress;
import java.util.concurrent.TimeUnit;

/** The channel to a sidecar, and the event loop that a Unix socket needs. */
final class Transport {
  final ManagedChannel channel;
  private EventLoopGroup loop;

  Transport(String target, ChannelCredentials credentials) {
    NettyChannelBuilder builder;
    if (target.startsWith("unix:")) {
      if (!Epoll.isAvailable()) {
        throw new IllegalArgumentException(
            "a Unix socket needs Linux; use 127.0.0.1:PORT here", Epoll.unavailabilityCause());
      }
      loop = new MultiThreadIoEventLoopGroup(1, Threads.named("io"), EpollIoHandler.newFactory());
      String path = target.replaceFirst("^unix:(//)?", "");
      builder =
          NettyChannelBuilder.forAddress(new DomainSocketAddress(path), credentials)
              .eventLoopGroup(loop)
              .channelType(EpollDomainSocketChannel.class)
              .overrideAuthority("localhost");
    } else {
      builder = NettyChannelBuilder.forTarget(target, credentials);
    }
    // Payments must not go through the JVM's proxy, and the client does its own resending.
    channel = builder.proxyDetector(address -> null).disableRetry().build();
  }

  void close() {
    channel.shutdownNow();
    if (loop != null) {
      loop.shutdownGracefully(100, 1000, TimeUnit.MILLISECONDS);
    }
  }
}
