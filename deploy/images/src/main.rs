//! `towline-images PROGRAMS OUTPUT` packs the hub's and the agent's image. `deploy/images/build` runs it.

use std::path::PathBuf;

use anyhow::bail;
use towline_images::{Image, Packing};

fn main() -> anyhow::Result<()> {
    let args = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let [programs, output] = &args[..] else { bail!("usage: towline-images PROGRAMS OUTPUT") };
    for image in Image::hub_and_agent(programs) {
        let name = image.name.replace(':', "-");
        let path = output.join(format!("{name}-linux-{}.oci.tar", std::env::consts::ARCH));
        let digest = image.write(&path, Packing::Compressed)?;
        println!("{digest}  {}", path.display());
    }
    Ok(())
}
