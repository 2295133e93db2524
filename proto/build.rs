fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=towline");
    let descriptors = protox::compile(["towline/v1/hub.proto"], ["."])?;
    tonic_prost_build::configure()
        .build_transport(false)
        .type_attribute(".towline.v1.ObjectId", "#[derive(PartialOrd, Ord)]")
        // These carry Secrets and the join token.
        .skip_debug([".towline.v1.Order", ".towline.v1.JoinRequest", ".towline.v1.CheckRequest"])
        .bytes(".towline.v1.TunnelUp.data")
        .bytes(".towline.v1.TunnelDown.data")
        .codec_path("crate::codec::Codec")
        .disable_comments([".", "towline.v1.Hub.Link"])
        .compile_fds(descriptors)?;
    Ok(())
}
