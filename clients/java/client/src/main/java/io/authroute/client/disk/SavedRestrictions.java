package io.authroute.client.disk;

import io.authroute.client.texts.Log;
import io.authroute.v1.Restrictions;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.List;

/**
 * Keeps the restrictions last heard, for a gateway that restarts while its sidecar is down.
 *
 * <p>A sidecar writes them beside its socket, where they outlast the gateway's container. The
 * client also keeps a copy of its own, which serves for TCP and outlasts a reboot. The newer is
 * used.
 */
public final class SavedRestrictions {
  private static final String SUFFIX = ".restrictions";

  private final Path own;
  private final List<Path> files = new ArrayList<>();

  public SavedRestrictions(Home home) {
    if (home.socket() != null) {
      files.add(Path.of(home.socket() + SUFFIX));
    }
    own = home.folder().resolve(home.name() + SUFFIX);
    files.add(own);
  }

  public Restrictions load() {
    Restrictions newest = Restrictions.getDefaultInstance();
    FileTime newestTime = null;
    for (Path file : files.stream().filter(Files::exists).toList()) {
      try {
        FileTime time = Files.getLastModifiedTime(file);
        Restrictions found = Restrictions.parseFrom(Files.readAllBytes(file));
        boolean isWhole = !found.getVersion().isEmpty();
        if (isWhole && (newestTime == null || time.compareTo(newestTime) > 0)) {
          newest = found;
          newestTime = time;
        }
      } catch (IOException error) {
        Log.warn("Cannot read the restrictions in " + file + ": " + error);
      }
    }
    return newest;
  }

  void save(Restrictions restrictions) throws IOException {
    Path draft = Files.createTempFile(Files.createDirectories(own.getParent()), null, null);
    try {
      Files.write(draft, restrictions.toByteArray(), StandardOpenOption.SYNC);
      Files.move(draft, own, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(draft);
    }
  }
}
